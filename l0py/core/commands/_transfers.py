"""Checks the arguments of every command except a launch, and translates it into back-end calls.

Each public function returns a `Transfer`, which the command list then appends.
"""

import math
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from l0py._errors import ArgumentError
from l0py.backends._interface import HostArray, Native, NativeMemory
from l0py.core.commands._operands import Operand, Target, check_types, regions_overlap
from l0py.core.commands._packed_transfers import Transfer, engine_can_fill
from l0py.core.device._device import native_device, require_feature
from l0py.core.memory._buffer import Buffer
from l0py.core.memory._elements import Shape, checked_indices, element_bytes

if TYPE_CHECKING:
    from l0py.core.program._checked._scratch import Scratch

_Triple: TypeAlias = tuple[int, int, int]
_Call: TypeAlias = tuple[str, tuple[object, ...]]

_ADVICE = [
    *(
        f"{prefix}{name}"
        for name in ("read_mostly", "prefer_device", "prefer_system")
        for prefix in ("", "clear_")
    ),
    *("non_atomic_mostly", "clear_non_atomic_mostly", "cached", "uncached"),
]
_SEED_SIZE = 1 << 16
_BARRIER: _Call = "barrier", ()
# An empty copy or fill moves no data, but must still wait for and signal its events.
_EMPTY = Transfer((_BARRIER,))


def nothing(target: Target) -> Transfer:
    return _EMPTY


def barrier(target: Target) -> Transfer:
    return Transfer((_BARRIER,), follows_all=True, precedes_all=True)


def signal(target: Target) -> Transfer:
    return Transfer((("signal", ()),), timed=False)


def wait(target: Target) -> Transfer:
    return Transfer((("wait", ()),), precedes_all=True)


def reset_event(target: Target) -> Transfer:
    return Transfer((("reset_event", ()),), follows_all=True, precedes_all=True)


def copy(target: Target, dst: object, src: object) -> Transfer:
    into, out_of = _ends(target, dst, src)
    nbytes = into.nbytes
    if nbytes != out_of.nbytes:
        raise ArgumentError(
            f"dst has {nbytes} bytes ({into.dtype} {into.shape}), but src has {out_of.nbytes} "
            f"({out_of.dtype} {out_of.shape}). Slice the larger one."
        )
    if into.is_image or out_of.is_image:
        return _copy_image(target, into, None, out_of, None, (into if into.is_image else out_of).shape)
    if not nbytes:
        return _EMPTY
    (dst_space, dst_start), (src_space, src_start) = into.place(), out_of.place()
    if dst_space == src_space and abs(dst_start - src_start) < nbytes:
        raise _overlap()
    return Transfer(
        (("copy", (into.native, into.offset, out_of.native, out_of.offset, nbytes)),),
        (into.native, out_of.native),
        "copy",
        nbytes,
        read_when_encoded=not out_of.pinnable,
    )


def copy_region(
    target: Target, dst: object, src: object, shape: Shape, dst_origin: Shape | None, src_origin: Shape | None
) -> Transfer:
    into, out_of = _ends(target, dst, src)
    sides = checked_indices(shape, "shape")
    if not 1 <= len(sides) <= 3:
        raise ArgumentError(f"A region has one to three axes, but got the shape {sides}.")
    dst_at = None if dst_origin is None else checked_indices(dst_origin, "dst_origin")
    src_at = None if src_origin is None else checked_indices(src_origin, "src_origin")
    if into.is_image or out_of.is_image:
        transfer = _copy_image(target, into, dst_at, out_of, src_at, sides)
        return transfer if all(sides) else _EMPTY
    if into.item != out_of.item:
        raise ArgumentError(f"dst holds {into.dtype} and src holds {out_of.dtype}, which differ in size.")
    dst_box, src_box = into.box(_placed(into, dst_at, sides)), out_of.box(_placed(out_of, src_at, sides))
    if not all(sides):
        return _EMPTY
    width, height, depth = _x_first(sides, 1)
    extent = width * into.item, height, depth
    if regions_overlap(into, dst_box, out_of, src_box, extent):
        raise _overlap()
    return Transfer(
        (("copy_region", (into.native, dst_box, out_of.native, src_box, extent)),),
        (into.native, out_of.native),
        "copy_region",
        math.prod(extent),
        read_when_encoded=not out_of.pinnable,
    )


def _ends(target: Target, dst: object, src: object) -> tuple[Operand, Operand]:
    ends = Operand(target, dst, "dst", written=True), Operand(target, src, "src", written=False)
    check_types(*ends)
    return ends


def _overlap() -> ArgumentError:
    return ArgumentError(
        "dst and src overlap, and a device copies bytes in no fixed order. Copy through another buffer."
    )


def _placed(end: Operand, origin: tuple[int, ...] | None, sides: tuple[int, ...]) -> tuple[int, ...]:
    origin = (0,) * len(sides) if origin is None else origin
    end.check_region(origin, sides)
    return origin


def _x_first(axes: tuple[int, ...], rest: int) -> _Triple:
    """Turn NumPy's (z, y, x) order into the driver's (x, y, z), filling missing axes with `rest`."""
    x, y, z = (*axes[::-1], rest, rest)[:3]
    return x, y, z


def _copy_image(
    target: Target,
    dst: Operand,
    dst_at: tuple[int, ...] | None,
    src: Operand,
    src_at: tuple[int, ...] | None,
    sides: tuple[int, ...],
) -> Transfer:
    if dst.is_image and src.is_image:
        if (dst.dtype, dst.item) != (src.dtype, src.item):
            raise ArgumentError("dst and src are images with different pixel formats.")
        return _copy_between_images(
            target, dst, _placed(dst, dst_at, sides), src, _placed(src, src_at, sides), sides
        )
    image, at, memory, memory_at = (dst, dst_at, src, src_at) if dst.is_image else (src, src_at, dst, dst_at)
    origin = _placed(image, at, sides)
    nbytes = math.prod(sides) * image.item
    if any(memory_at or ()) or memory.nbytes != nbytes:
        raise ArgumentError(
            f"{memory.role} must be exactly the region's pixels, {nbytes} bytes with no origin, "
            f"but has {memory.nbytes}."
        )
    name = "write_image" if dst.is_image else "read_image"
    calls = _pixel_calls(target, name, image, origin, sides, memory.native, memory.offset)
    transfer = _in_turn(calls, name, nbytes)
    transfer.read_when_encoded = not src.pinnable
    return transfer


def _copy_between_images(
    target: Target,
    dst: Operand,
    dst_at: tuple[int, ...],
    src: Operand,
    src_at: tuple[int, ...],
    sides: tuple[int, ...],
) -> Transfer:
    nbytes = math.prod(sides) * dst.item
    if dst.native is src.native and all(
        abs(a - b) < n for a, b, n in zip(dst_at, src_at, sides, strict=True)
    ):
        raise _overlap()
    calls: list[_Call]
    if (dst.normalized, dst.layered) == (src.normalized, src.layered):
        calls = [
            (
                "copy_image",
                (dst.native, _x_first(dst_at, 0), src.native, _x_first(src_at, 0), _x_first(sides, 1)),
            )
        ]
    else:
        # Level Zero and OpenCL copy directly only between images of the same format and type. These two have
        # the same bytes per pixel, so the copy can go through host memory.
        staging = _staging_array(nbytes)
        calls = _pixel_calls(target, "read_image", src, src_at, sides, staging, 0)
        calls += _pixel_calls(target, "write_image", dst, dst_at, sides, staging, 0)
    return _in_turn(calls, "copy_image", nbytes)


def _pixel_calls(
    target: Target,
    name: str,
    image: Operand,
    origin: tuple[int, ...],
    sides: tuple[int, ...],
    memory: NativeMemory,
    offset: int,
) -> list[_Call]:
    """The calls that copy a region of an image to or from tightly packed memory. They must run in order."""
    device, nbytes = native_device(target.device), math.prod(sides) * image.item
    if image.layered and device.copies_one_layer and sides[0] > 1:
        calls = []
        for layer in range(sides[0]):
            at, start = (origin[0] + layer, *origin[1:]), offset + layer * nbytes // sides[0]
            calls += _pixel_calls(target, name, image, at, (1, *sides[1:]), memory, start)
        return calls
    region = image.native, _x_first(origin, 0), _x_first(sides, 1)
    if not device.misplaces_pixels(target.engine, memory, offset):
        return [(name, (*region, memory, offset))]
    # This driver would ignore the offset into `memory`, so the pixels go through a host array.
    staging = _staging_array(nbytes)
    if name == "write_image":
        return [("copy", (staging, 0, memory, offset, nbytes)), (name, (*region, staging, 0))]
    return [(name, (*region, staging, 0)), ("copy", (memory, offset, staging, 0, nbytes))]


def _staging_array(nbytes: int) -> HostArray:
    array = np.empty(nbytes, np.uint8)
    return HostArray(array.ctypes.data, array)


def _in_turn(calls: list[_Call], name: str, nbytes: int) -> Transfer:
    """Join the calls into one command, with barriers between them, that keeps their arguments alive."""
    held = {argument for _, arguments in calls for argument in arguments if isinstance(argument, Native)}
    with_barriers = [each for call in calls for each in (_BARRIER, call)][1:]
    return Transfer(tuple(with_barriers), tuple(held), name, nbytes)


def fill(target: Target, dst: object, value: object) -> Transfer:
    into = _buffer(target, dst, "fill", written=True)
    pattern = element_bytes(into.dtype, value)
    if not into.nbytes:
        return _EMPTY
    # Cut the pattern to its shortest repeating part, so that a fill with zeros has a pattern of one byte.
    pattern = pattern[: (pattern * 2).index(pattern, 1)]
    if not engine_can_fill(target.engine.max_fill_pattern_size, len(pattern), into.place()[1]):
        return _fill_by_copies(into, pattern)
    return Transfer(
        (("fill", (into.native, into.offset, into.nbytes, pattern)),),
        (into.native,),
        "fill",
        into.nbytes,
    )


def _fill_by_copies(dst: Operand, pattern: bytes) -> Transfer:
    """Fill with a pattern that the engine doesn't accept: upload one block, then keep doubling it."""
    block = np.tile(np.frombuffer(pattern, np.uint8), -(-min(_SEED_SIZE, dst.nbytes) // len(pattern)))
    seed = HostArray(block.ctypes.data, block)
    done = block.size
    calls: list[_Call] = [("copy", (dst.native, dst.offset, seed, 0, done))]
    while size := min(done, dst.nbytes - done):
        calls += _BARRIER, ("copy", (dst.native, dst.offset + done, dst.native, dst.offset, size))
        done += size
    return Transfer(tuple(calls), (dst.native, seed), "fill", dst.nbytes)


def set_up_checks(target: Target, scratch: "Scratch") -> Transfer:
    """The commands that precede a checked launch: upload its object table and clear its race cells."""
    parts = [copy(target, *scratch.upload), *(fill(target, cells, 0) for cells in scratch.cells)]
    calls = (*(call for part in parts for call in part.calls), _BARRIER)
    return Transfer(calls, (scratch, *(native for part in parts for native in part.held)))


def prefetch(target: Target, buffer: object) -> Transfer:
    return _hint(target, buffer, "prefetch")


def advise(target: Target, buffer: object, advice: str) -> Transfer:
    if advice not in _ADVICE:
        raise ArgumentError(f"advice is one of {', '.join(_ADVICE)}, but got {advice!r}.")
    return _hint(target, buffer, "advise", advice)


def _hint(target: Target, buffer: Any, name: str, *details: str) -> Transfer:
    require_feature(target.device, "memory_hints")
    memory = _buffer(target, buffer, name, written=False)
    if buffer.kind != "shared":
        raise ArgumentError(f"{name} is for shared memory, which migrates, but this is {buffer.kind} memory.")
    if not memory.nbytes:
        return _EMPTY
    return Transfer(
        ((name, (memory.native, memory.offset, memory.nbytes, *details)),),
        (memory.native,),
    )


def _buffer(target: Target, value: object, command: str, *, written: bool) -> Operand:
    if not isinstance(value, Buffer):
        raise ArgumentError(f"{command} takes a Buffer, but got {type(value).__name__}.")
    return Operand(target, value, "The buffer", written=written)
