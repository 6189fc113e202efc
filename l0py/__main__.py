import sys

from l0py.cli import main

sys.exit(main())
