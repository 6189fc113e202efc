"""Shows that memory stays flat in a program that never waits, and in one that creates and closes without end.

usage: tools/stack.py STACK tools/soak.py
"""

import argparse
import os
import sys
import time
from collections.abc import Callable
from importlib import resources
from pathlib import Path

import numpy as np

import l0py

SAXPY = (resources.files("l0py._kernels") / "saxpy.spv").read_bytes()
PARTS = 10
WARM_PARTS = 2
# Leaking one malloc per step loses at least 32 bytes each time, which adds up to 256 MB over the launches and
# 2.5 MB over the rounds.
MOST_GROWTH = 2 << 20


def resident() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def launches(ctx: l0py.Context) -> Callable[[int], None]:
    """Return a step that launches with new arguments on an immediate list, and never waits."""
    saxpy, commands = ctx.load_module(SAXPY).kernel("saxpy"), ctx.immediate_list()
    buffers = [ctx.from_numpy(np.zeros(16, np.float32)) for _ in range(2)]

    def step(index: int) -> None:
        commands.launch(saxpy, buffers[index % 2], buffers[~index % 2], 0.5, index % 16, global_size=16)

    return step


def rounds(ctx: l0py.Context) -> Callable[[int], None]:
    """Return a step that creates objects, submits work, and closes or drops them with the work in flight."""
    module, queue = ctx.load_module(SAXPY), ctx.queue()
    host = np.zeros(16, np.float32)

    def step(index: int) -> None:
        x, y = ctx.alloc(16, np.float32, "host"), ctx.alloc(16, np.float32)
        kernel, event, commands = module.kernel("saxpy"), ctx.event(), ctx.command_list()
        bound = kernel.bind(x, y, 2.0, 16, global_size=16)
        commands.copy(y, host)
        commands.launch(bound, signal=event)
        made = [x, y, kernel, bound, event, commands, queue.execute(commands)]
        if index % 10 == 0:
            with l0py.Context(ctx.device) as other:
                now, own, recorded = other.immediate_list(), other.queue(), other.command_list()
                now.fill(other.alloc(16, np.float32), 1.0)
                made += [now, own, recorded, own.execute(recorded)]
        if index % 1000 == 0:
            made.append(ctx.load_module(SAXPY))
        if index % 3:
            for item in made:
                item.close()

    return step


def exchanges(ctx: l0py.Context) -> Callable[[int], None]:
    """Return a step in which an immediate and a recorded list take turns through reused events.

    Every other turn is held.
    """
    data = ctx.alloc(16, np.float32)
    now, recorded, queue = ctx.immediate_list(), ctx.command_list(), ctx.queue()
    gate, ping, pong = ctx.event(), ctx.event(), ctx.event()
    launch = ctx.load_module(SAXPY).kernel("saxpy").bind(data, data, 0.5, 16, global_size=16)
    recorded.launch(launch, wait=ping, signal=pong)
    pong.signal()

    def step(index: int) -> None:
        gate.reset() if index % 2 else gate.signal()
        now.launch(launch, wait=[gate, pong], signal=ping)
        queue.execute(recorded)
        gate.signal()

    return step


def soak(name: str, count: int, step: Callable[[int], None]) -> bool:
    start, sizes = time.monotonic(), []
    for part in range(PARTS):
        for index in range(part * count // PARTS, (part + 1) * count // PARTS):
            step(index)
        sizes.append(resident())
    growth = sizes[-1] - sizes[WARM_PARTS - 1]
    flat = growth <= MOST_GROWTH
    print(f"{count:,} {name} in {time.monotonic() - start:.0f} s")
    print("  resident MB after each tenth:", *(f"{size / 2**20:.1f}" for size in sizes))
    print(f"  growth after the first fifth: {growth / 2**20:.2f} MB, {'flat' if flat else 'NOT FLAT'}")
    return flat


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--launches", type=int, default=10_000_000)
    parser.add_argument("--rounds", type=int, default=100_000)
    options = parser.parse_args()
    with l0py.Context() as ctx:
        print(os.environ.get("L0PY_STACK", ""), ctx.device)
        flat = soak("launches", options.launches, launches(ctx))
        flat &= soak("rounds of create and close", options.rounds, rounds(ctx))
        flat &= soak("exchanges through events", options.rounds, exchanges(ctx))
    return int(not flat)


if __name__ == "__main__":
    sys.exit(main())
