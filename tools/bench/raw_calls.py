"""Single calls through l0py.raw and through ctypes."""

import ctypes
import timeit
from collections.abc import Iterator
from functools import partial
from typing import Any

from l0py.raw import ze

from .level_zero_peers import Peers, loader
from .measure import Plan, Result, interleave, require
from .saxpy import Saxpy

# Each call through l0py.raw, then through ctypes, which is spared making cells and checking results.
_CALLS = {
    "zeContextGetStatus": ("call(context)", "call(context)"),
    "zeDriverGetApiVersion": ("call(driver)", "call(driver, at_cell); cell.value"),
    "zeKernelSetGroupSize": ("call(kernel, 64, 1, 1)", "call(kernel, 64, 1, 1)"),
    "zeKernelSetArgumentValue": ("call(kernel, 3, 4, 7)", "cell.value = 7; call(kernel, 3, 4, at_cell)"),
    "zeFenceQueryStatus": ("call(fence)", "call(fence)"),
    "zeFenceHostSynchronize": ("call(fence, 0)", "call(fence, 0)"),
}
_RELEASES_THE_GIL = "zeFenceHostSynchronize"


def _trial(timer: timeit.Timer, count: int) -> float:
    return timer.timeit(count) / count


def calls(plan: Plan) -> Iterator[Result]:
    saxpy = Saxpy(2)
    peers = Peers(saxpy)
    commands = peers.command_list()
    peers.close(commands)
    peers.replay_in_c(commands)
    cell = ctypes.c_uint32()
    handles: dict[str, Any] = {
        "context": saxpy.ctx.handle,
        "driver": saxpy.ctx.device.driver_handle,
        "kernel": peers.kernel,
        "fence": peers.fence,
    }
    pointers: dict[str, Any] = {name: ctypes.c_void_p(handle) for name, handle in handles.items()}
    for name, (own, theirs) in _CALLS.items():
        trials = {}
        for who, library, statement, values in [
            ("l0py.raw", ze, own, handles),
            ("ctypes", loader(), theirs, handles),
            # Faster, but unfit for a binding: nothing converts or checks an argument.
            ("ctypes without prototypes", loader(prototypes=False), theirs, pointers),
        ]:
            scope = {"call": getattr(library, name), "cell": cell, "at_cell": ctypes.byref(cell), **values}
            if library is not ze:
                exec(statement.replace("call(", "result = call("), scope)
                require(scope["result"] in (ze.ZE_RESULT_SUCCESS, ze.ZE_RESULT_NOT_READY), f"{who}'s {name}")
            trials[who] = partial(_trial, timeit.Timer(statement, globals=scope), plan.size(3000, 2))
        title = f"raw {name}{', which releases the GIL' if name == _RELEASES_THE_GIL else ''}"
        yield interleave(title, trials, plan.rounds(60)).as_fast(3, "ctypes")
