"""Large copies: their rate, and the memory that they need."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import l0py

from .measure import Plan, Result, Verdict, interleave, require, timed

_MB = 2**20


def _peak() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def _growth(work: Callable[[], object]) -> int:
    """How far resident memory rises above its present size."""
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = _peak()
    work()
    return max(_peak() - before, 0)


def copies(plan: Plan) -> Iterator[Result]:
    ctx = l0py.Context(l0py.device())
    commands = ctx.immediate_list()
    source = np.arange(plan.size(256, 16) * _MB // 4, dtype=np.uint32)
    target = np.ones_like(source)
    first, second = ctx.from_numpy(target), ctx.from_numpy(target)
    nbytes = source.nbytes

    def copy(dst: Any, src: Any) -> None:
        commands.copy(dst, src)
        commands.synchronize()

    routes = {
        "array to device": partial(copy, first, source),
        "device to device": partial(copy, second, first),
        "device to array": partial(copy, target, second),
    }
    growth = {route: _growth(work) for route, work in routes.items()}
    require(np.array_equal(target, source), "l0py")
    # These two make one new array or buffer, and must need no more than that.
    growth["array to device"] = max(
        growth["array to device"], _growth(lambda: ctx.from_numpy(source)) - nbytes
    )
    growth["device to array"] = max(growth["device to array"], _growth(second.numpy) - nbytes)

    for route, work in routes.items():
        trials = {"l0py": timed(work), "numpy.copyto": timed(partial(np.copyto, target, source))}
        title = f"{nbytes // _MB} MB copy, {route}"
        result = interleave(title, trials, plan.rounds(21), dict.fromkeys(trials, nbytes))
        result.as_fast(0.9, "numpy.copyto").verdicts.append(
            Verdict(
                "no second copy", f"peak memory +{growth[route] / _MB:.1f} MB", growth[route] < nbytes / 20
            )
        )
        yield result
