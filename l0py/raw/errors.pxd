# For other Cython extensions: `check(result, "zeName")` raises l0py's exception for a failing result.

from l0py.raw._loader cimport check  # no-cython-lint
