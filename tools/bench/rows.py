"""The benchmarks by name, and the running of one in a process of its own."""

import os
import pickle
import pkgutil
import subprocess
import sys
import sysconfig
import tempfile
from dataclasses import dataclass
from pathlib import Path

from l0py._stacks import prepare

from .measure import Plan, Result

ROOT = Path(__file__).resolve().parents[2]

ROWS = {
    "launch": ("level_zero_launches:recorded", ["intel:bmg-g21"]),
    "bound": ("level_zero_launches:bound", ["intel:bmg-g21"]),
    "immediate": ("level_zero_launches:immediate", ["intel:tgllp"]),
    "events": ("level_zero_steps:events", ["intel:bmg-g21"]),
    "transfers": ("level_zero_steps:transfers", ["intel:bmg-g21"]),
    "synchronize": ("level_zero_steps:synchronize", ["intel:bmg-g21"]),
    "step": ("level_zero_steps:step", ["intel:bmg-g21"]),
    "replay": ("level_zero_launches:replay", ["intel:bmg-g21"]),
    "update": ("updates:updated", ["intel:bmg-g21"]),
    "threads": ("threads:launches", ["intel:bmg-g21"]),
    "raw": ("raw_calls:calls", ["intel:bmg-g21"]),
    "opencl-launch": ("opencl_launches:launches", ["opencl"]),
    "pool": ("allocations:pooled", ["intel:bmg-g21", "opencl"]),
    "copy": ("copies:copies", ["opencl"]),
    "cache": ("modules:cached", ["intel:bmg-g21", "opencl"]),
    "reflect": ("modules:reflection", ["opencl"]),
    "import": ("imports:imports", ["opencl"]),
    "mandelbrot": ("kernels:mandelbrot", ["opencl"]),
    "convolution": ("kernels:convolution", ["opencl"]),
    "bfloat16": ("kernels:arithmetic", ["opencl"]),
    "checked": ("checks:saxpy", ["opencl"]),
}
"""The function of each row, and its stacks."""
FREE_THREADED_ROWS = ("threads",)


@dataclass(frozen=True)
class Run:
    stack: str
    device: str
    results: list[Result]


def run(row: str, stack: str | None, plan: Plan) -> Run:
    """Runs a row on a stack, or else on the default device, with the validation layer off."""
    python, root = Path(sys.executable), ROOT
    if row in FREE_THREADED_ROWS and not sysconfig.get_config_var("Py_GIL_DISABLED"):
        from tools import free_threaded

        python, root = free_threaded.python(), free_threaded.build(optimized=True)
    environment = prepare(stack, os.environ) if stack else dict(os.environ)
    environment.pop("L0PY_TRACE", None)
    environment.pop("L0PY_CHECKED", None)
    environment["ZE_ENABLE_VALIDATION_LAYER"] = "0"
    # The answer comes in a file, because drivers print to both streams.
    with tempfile.NamedTemporaryFile() as answer:
        command = [str(python), "-c", f"from {__name__} import serve; serve()", answer.name]
        subprocess.run(command, input=pickle.dumps((row, plan)), cwd=root, env=environment, check=True)
        device, results = pickle.load(answer)
    for result in results if plan.quick else ():
        result.verdicts.clear()
    return Run(stack or "none", device, results)


def serve() -> None:
    import l0py

    row, plan = pickle.load(sys.stdin.buffer)
    results = list(pkgutil.resolve_name(f"{__package__}.{ROWS[row][0]}")(plan))
    device = l0py.device()
    loader = f", loader {device.loader_version}" if device.loader_version else ""
    description = f"{device.name}, driver {device.driver_version}{loader}"
    Path(sys.argv[1]).write_bytes(pickle.dumps((description, results)))
