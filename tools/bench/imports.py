"""The time of an import statement in a new process, with bytecode cached."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial

from .measure import Plan, Result, interleave

_PROGRAM = "from time import perf_counter as now; start = now(); import {}; print(now() - start)"


def _import(name: str, folder: str) -> float:
    environment = os.environ | {"PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}
    return float(subprocess.check_output([sys.executable, "-c", _PROGRAM.format(name)], env=environment))


def imports(plan: Plan) -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        trials = {name: partial(_import, name, folder) for name in ("l0py", "numpy")}
        result = interleave("import", trials, plan.rounds(31))
    yield result.at_most(1.2, "numpy")
