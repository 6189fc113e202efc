"""Launches from two threads at once, on free-threaded Python."""

import platform
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from time import perf_counter

import l0py
from l0py.raw import ze

from .level_zero_peers import Peers
from .measure import Plan, Result, Trial, interleave
from .saxpy import Saxpy

Recording = tuple[Callable[[], object], Callable[[], object]]
"""A function that records launches on a list, and one that empties the list."""


def _recordings(ctx: l0py.Context, count: int) -> dict[str, Recording]:
    """One thread's lists, kernels and buffers. Only the context is shared."""
    saxpy = Saxpy(count, ctx)
    peers, own = Peers(saxpy), ctx.command_list()
    theirs = peers.command_list()
    saxpy.launch(own)
    saxpy.verify("l0py", lambda: ctx.queue().execute(own).wait())
    own.reset()
    peers.launch_in_c(theirs)
    peers.close(theirs)
    saxpy.verify("C", partial(peers.replay_in_c, theirs))
    ze.zeCommandListReset(theirs)
    return {
        "l0py": (partial(saxpy.launch, own), own.reset),
        "C": (partial(peers.launch_in_c, theirs), partial(ze.zeCommandListReset, theirs)),
    }


def _trial(work: Sequence[tuple[ThreadPoolExecutor, Recording]], count: int) -> Trial:
    """The time from the first thread's start to the last one's end, over the launches of all."""
    start, end = threading.Barrier(len(work)), threading.Barrier(len(work))

    def span(record: Callable[[], object], reset: Callable[[], object]) -> tuple[float, float]:
        start.wait()
        began = perf_counter()
        record()
        ended = perf_counter()
        end.wait()
        reset()
        return began, ended

    def trial() -> float:
        spans = [each.result() for each in [thread.submit(span, *recording) for thread, recording in work]]
        return (max(ended for _, ended in spans) - min(began for began, _ in spans)) / (count * len(work))

    return trial


def launches(plan: Plan) -> Iterator[Result]:
    ctx, count = l0py.Context(), plan.size(20_000, 10)
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        # Each thread makes its own objects, as Python counts references faster on the thread that made them.
        made = {thread: thread.submit(_recordings, ctx, count).result() for thread in (first, second)}
        trials = {
            f"{who}, {label}": _trial([(thread, made[thread][who]) for thread in threads], count)
            for who in ("l0py", "C")
            for label, threads in (("two threads", (first, second)), ("one thread", (first,)))
        }
        title = f"launches on two recorded lists, free-threaded Python {platform.python_version()}"
        result = interleave(title, trials, plan.rounds(60))
    if getattr(sys, "_is_gil_enabled", lambda: True)():
        raise RuntimeError("The GIL is on, so the threads took turns. Unset PYTHON_GIL, and use Level Zero.")
    yield result.as_fast(1.6, "l0py, one thread")
