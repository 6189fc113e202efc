"""Checks of buffers and images."""

import math
import re
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import l0py
from l0py.cli._selftest._common import (
    LIST_KINDS,
    CheckRun,
    CheckSkippedError,
    TrackedBuffer,
    engine_name,
    expect,
    noise,
)

# In elements of four bytes. Intel's driver does a small copy on the host instead of the device. Its limit is
# from 128 bytes to 10 MiB, depending on the kinds of memory. One size is below all those limits, one is among
# them and one is above.
_COPY_SIZES = (3, 5_001, 2_700_001)
_LARGE = (4 << 30) + (1 << 20)
_ROOM = 6 << 30


def memory(run: CheckRun) -> str:
    for engine, list_kind in product(run.engines, LIST_KINDS):
        where = f"on {engine_name(engine)}, {list_kind} list"
        for source_kind, target_kind in product(run.kinds, repeat=2):
            source, target = (
                run.ctx.alloc(max(_COPY_SIZES) + 1, np.uint32, kind) for kind in (source_kind, target_kind)
            )
            for size in _COPY_SIZES:
                run.step(f"{4 * size:,} bytes through {source_kind} and {target_kind} memory {where}")
                values, result = np.zeros(size, np.uint32), np.zeros(size, np.uint32)
                if list_kind == "immediate":
                    values[:] = noise(size)
                with run.commands(list_kind, engine=engine) as commands:
                    commands.copy(source[:size], values)
                    commands.copy(target[1 : size + 1], source[:size])
                    commands.copy(result, target[1 : size + 1])
                    if list_kind == "recorded":
                        values[:] = noise(size)  # The copy has to read the array when it runs.
                expect(result, values)

        for kind in run.kinds:
            run.step(f"fills and a region copy in {kind} memory {where}")
            grid, patch = noise(32 * 32).reshape(32, 32), noise(5 * 7).reshape(5, 7)
            buffer = run.upload(grid, kind)
            with run.commands(list_kind, engine=engine) as commands:
                commands.fill(buffer[1:20], 0x01020304)
                commands.fill(buffer[3].view(np.uint8)[1:-1], 9)
                commands.copy_region(buffer, patch, patch.shape, dst_origin=(18, 3))
            grid[1:20] = 0x01020304
            grid[3].view(np.uint8)[1:-1] = 9
            grid[18:23, 3:10] = patch
            expect(buffer.numpy(), grid)

            run.step(f"the host and the device take turns on {kind} memory {where}")
            data = TrackedBuffer(run, kind)
            for _ in range(3):
                with run.commands(list_kind, engine=engine) as commands:
                    if kind == "shared" and "memory_hints" in run.device.features:
                        commands.prefetch(data.buffer)
                    data.change(commands)
                if kind != "device":
                    expect(np.asarray(data.buffer), data.expected)
                    np.asarray(data.buffer)[:8] = data.expected[:8] = noise(8)
                data.verify()
    return f"copies, fills and kernels in {', '.join(run.kinds)} memory on {len(run.engines)} engine group(s)"


def stored_addresses(run: CheckRun) -> str:
    run.require("addresses")
    follow = run.module.kernel("follow")
    for kind, list_kind in product(run.kinds, LIST_KINDS):
        run.step(f"following addresses into {kind} memory, {list_kind} list")
        values = noise(8 * 4).reshape(8, 4)
        nodes, seen = [run.upload(row, kind) for row in values], run.ctx.alloc(8, np.uint32)
        addresses = run.upload(np.array([node[2:].address for node in nodes], np.uint64))
        for _ in range(2):
            with run.commands(list_kind) as commands:
                commands.launch(follow, seen, addresses, global_size=8, uses=nodes)
            expect(seen.numpy(), values[:, 2])
            values[:, 2] += 1
            # Reading shared memory in place moves it to the host, and the next launch must bring it back.
            expect(np.array([node.numpy() if kind == "device" else node for node in nodes]), values)
    return f"a kernel reads and writes {', '.join(run.kinds)} memory that is not among its arguments"


def images(run: CheckRun) -> str:
    run.require("images")
    formats = run.device.image_properties.formats
    for format in formats:
        run.step(f"a round trip of the format {format}")
        image = run.ctx.image((9, 13), format.dtype, format.channels, format.normalized)
        pixels = _pixels(image)
        with run.commands() as commands:
            commands.copy(image, pixels)
        expect(image.numpy(), pixels)

    for engine, list_kind, shape in product(run.engines, LIST_KINDS, [(67,), (35, 67), (5, 35, 67)]):
        where = f"on {engine_name(engine)}, {list_kind} list"
        for kind in (*run.kinds, None):
            run.step(f"{len(shape)}D images and {kind or 'NumPy'} memory {where}")
            first, second = run.ctx.image(shape), run.ctx.image(shape)
            pixels, box = _pixels(first), tuple(side - 3 for side in shape)
            part = np.zeros((*box, 4), np.uint8)
            source, target = (run.upload(array, kind) if kind else array for array in (pixels, part))
            with run.commands(list_kind, engine=engine) as commands:
                commands.copy(first, source)
                commands.copy(second, first)
                commands.copy_region(target, second, box, src_origin=(2,) * len(shape))
            result = target.numpy() if isinstance(target, l0py.Buffer) else target
            expect(result, pixels[(slice(2, -1),) * len(shape)])
    return f"{len(formats)} formats; 1D, 2D and 3D copies with each kind of memory on each engine group"


def _pixels(image: l0py.Image) -> NDArray[Any]:
    """Small whole numbers, which every format holds exactly."""
    shape = (*image.shape, image.channels)
    return (noise(math.prod(shape)) % 128).astype(image.dtype).reshape(shape)


def large_buffers(run: CheckRun) -> str:
    """Check a few small windows of a buffer over 4 GiB.

    They are placed so that an offset that is truncated to 32 bits lands in another window.
    """
    if run.device.properties.max_alloc_size < _LARGE:
        run.require("large_allocations")
    if (room := _room(run.device)) < _ROOM:
        raise CheckSkippedError(f"it needs {_ROOM >> 30} GiB of memory, and there are {room / 2**30:.1f}")
    run.step("allocating over 4 GiB")
    try:
        large = run.ctx.alloc(_LARGE // 4, np.uint32)
    except l0py.OutOfMemoryError:
        raise CheckSkippedError("the driver has no room for over 4 GiB") from None

    starts = [0, 2**29 - 32, 2**30 - 64, 2**30, large.size - 64, large.size - 64 - 2**30]
    windows = [large[start : start + 64] for start in starts]
    increment_at = run.module.kernel("increment_at")
    for engine in run.engines:
        run.step(f"copies and a fill beyond 4 GiB on {engine_name(engine)}")
        values = noise(len(starts) * 64).reshape(-1, 64)
        with run.commands(engine=engine) as commands:
            for window, row in zip(windows, values, strict=True):
                commands.copy(window, row)
            commands.fill(large[2**30 - 8 : 2**30 + 8], 7)
        values[2, -8:] = values[3, :8] = 7
        expect(np.array([window.numpy() for window in windows]), values)

    arguments = {"the whole buffer": (large, 0, [1, 2, 3, 4]), "a small slice": (windows[4], starts[4], [4])}
    for name, (buffer, base, rows) in arguments.items():
        run.step(f"a kernel that reaches beyond 4 GiB through {name}")
        indices = run.upload(np.array([starts[row] + 40 - base for row in rows], np.uint64))
        with run.commands() as commands:
            commands.launch(increment_at, buffer, indices, global_size=len(rows))
        values[rows, 40] += 1
        expect(np.array([window.numpy() for window in windows]), values)
    return "copies, fills and kernels on both sides of 4 GiB in one buffer"


def _room(device: l0py.Device) -> int:
    if device.type != "cpu" and not device.properties.integrated:
        return device.memory_size
    (kibibytes,) = re.findall(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text())
    return min(device.memory_size, int(kibibytes) << 10)
