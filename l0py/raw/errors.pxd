# For other Cython extensions: `check(result, "zeName")` raises l0py's exception unless the result is a success.

from l0py.raw._loader cimport check  # no-cython-lint
