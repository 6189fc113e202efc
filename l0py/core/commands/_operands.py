"""Checks the source and the destination of a copy, and works out which bytes they cover."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from l0py._errors import ArgumentError
from l0py.backends._interface import HostArray, NativeMemory
from l0py.core._resource import claim
from l0py.core.memory._buffer import Buffer, buffer_behind, note_write, offset_of, state_of
from l0py.core.memory._image import Image

if TYPE_CHECKING:
    from l0py.core._resource import ContextScope
    from l0py.core.device._device import Device
    from l0py.properties import QueueGroup


class Target:
    """The command list that a command is appended to. `bit` is its device's bit in the context's masks."""

    __slots__ = ("bit", "device", "engine", "scope")

    def __init__(self, scope: ContextScope, bit: int, device: Device, engine: QueueGroup) -> None:
        self.scope, self.bit, self.device, self.engine = scope, bit, device, engine


class Operand:
    """The source or destination of a command: a buffer, array or image that the list is able to use.

    `role` is its name in messages, and `item` is the size in bytes of one element or pixel.
    """

    __slots__ = (
        "dtype",
        "is_image",
        "item",
        "layered",
        "native",
        "nbytes",
        "normalized",
        "offset",
        "pinnable",
        "role",
        "shape",
    )

    def __init__(self, target: Target, value: object, role: str, *, written: bool) -> None:
        self.role, self.offset, self.is_image = role, 0, isinstance(value, Image)
        self.native: Any
        self.pinnable = True
        if isinstance(value, Buffer | Image):
            self.native = claim(value, target.scope, target.bit, role)
        elif not isinstance(value, np.ndarray):
            raise ArgumentError(
                f"{role} is a Buffer, an Image or a NumPy array, but got {type(value).__name__}."
            )
        self.shape: tuple[int, ...] = value.shape
        self.dtype: np.dtype[Any] = value.dtype
        self.nbytes: int = value.nbytes
        self.item = self.dtype.itemsize * (value.channels if isinstance(value, Image) else 1)
        self.layered = isinstance(value, Image) and value.layers is not None
        self.normalized = isinstance(value, Image) and value.normalized
        if isinstance(value, Buffer):
            self.offset = offset_of(value)
            if written and value.readonly:
                raise ArgumentError(
                    f"{role} is a read-only buffer, so it can't be written. Use a writable buffer."
                )
            if written:
                note_write(value)
        elif isinstance(value, np.ndarray):
            self.native, self.offset = _host_memory(target, value, role, written)
            # A driver can't pin pages that are mapped read-only, and any read-only array may lie in such
            # pages.
            self.pinnable = value.flags.writeable or not isinstance(self.native, HostArray)

    def place(self) -> tuple[int, int]:
        """Return an address space and the position of the first byte in it, for finding overlaps.

        Memory that has an address is in space 0. Any other memory object is a space of its own.
        """
        if isinstance(self.native, NativeMemory) and self.native.address:
            return 0, self.native.address + self.offset
        return self.native.serial, self.offset

    def box(self, origin: tuple[int, ...]) -> tuple[int, int, int]:
        """The offset of a region's first byte, its row pitch and its slice pitch."""
        sides, origin = (1, 1, *self.shape)[-3:], (0, 0, *origin)[-3:]
        row = sides[2] * self.item
        return (
            self.offset + (origin[0] * sides[1] + origin[1]) * row + origin[2] * self.item,
            row,
            row * sides[1],
        )

    def check_region(self, origin: tuple[int, ...], shape: tuple[int, ...]) -> None:
        if not len(self.shape) == len(origin) == len(shape):
            raise ArgumentError(
                f"{self.role} has the shape {self.shape}, "
                f"so the region's shape {shape} and the origin {origin} "
                f"need {len(self.shape)} axes each."
            )
        if any(start + size > side for start, size, side in zip(origin, shape, self.shape, strict=True)):
            raise ArgumentError(
                f"A region of {shape} at {origin} runs past the end of {self.role}, "
                f"whose shape is {self.shape}."
            )


def _host_memory(target: Target, array: np.ndarray[Any, Any], role: str, written: bool) -> tuple[Any, int]:
    if not array.flags.c_contiguous:
        remedy = "Copy into a whole array first" if written else "Pass np.ascontiguousarray(array)"
        raise ArgumentError(f"{role} is a strided array, but copies need C-contiguous ones. {remedy}.")
    if written and not array.flags.writeable:
        raise ArgumentError(f"{role} is a read-only array, so it can't be written. Use a writable array.")
    if array.dtype.hasobject:
        raise ArgumentError(f"{role} holds Python objects, which can't be copied as bytes.")
    if not array.dtype.isnative:
        raise ArgumentError(
            f"{role} is byte-swapped ({array.dtype}). Use the dtype {array.dtype.newbyteorder('=')}."
        )
    address = array.__array_interface__["data"][0]
    buffer = buffer_behind(array)
    if buffer is not None and state_of(buffer).scope is target.scope:
        # The array is a view of a buffer. Treat it as that buffer, so that the buffer's numpy() waits for
        # this copy.
        native = claim(buffer, target.scope, target.bit, role)
        return native, address - buffer.address + offset_of(buffer)
    # Hold a view of the array: while one exists, ndarray.resize() refuses to move the data.
    return HostArray(address, array.view()), 0


def check_types(dst: Operand, src: Operand) -> None:
    """Refuse a copy that would reinterpret numbers, such as float32 to int32.

    One-byte types and structured types match any type, and integers may differ in signedness.
    """
    types = dst.dtype, src.dtype
    if types[0] == types[1] or any(type_.itemsize == 1 or issubclass(type_.type, np.void) for type_ in types):
        return
    if types[0].itemsize != types[1].itemsize or not all(type_.kind in "iu" for type_ in types):
        raise ArgumentError(
            f"dst holds {types[0]} and src holds {types[1]}, but a copy converts nothing. "
            "Convert with astype(), or reinterpret the bytes with view()."
        )


def regions_overlap(
    dst: Operand,
    dst_box: tuple[int, int, int],
    src: Operand,
    src_box: tuple[int, int, int],
    extent: tuple[int, ...],
) -> bool:
    """Whether two 3D regions share a byte. A box is from `Operand.box`; `extent` is (bytes, rows, slices)."""
    if dst.place()[0] != src.place()[0]:
        return False
    ends = [(end.place()[1] - end.offset + box[0], *box[1:]) for end, box in ((dst, dst_box), (src, src_box))]
    spans = [(first, first + (extent[2] - 1) * plane + (extent[1] - 1) * row) for first, row, plane in ends]
    if spans[0][1] + extent[0] <= spans[1][0] or spans[1][1] + extent[0] <= spans[0][0]:
        return False
    dst_rows, src_rows = (
        (first + np.arange(extent[2])[:, None] * plane + np.arange(extent[1]) * row).ravel()
        for first, row, plane in [(first - ends[0][0], row, plane) for first, row, plane in ends]
    )
    after = np.searchsorted(src_rows, dst_rows + extent[0])
    return bool(np.any(after > np.searchsorted(src_rows, dst_rows - extent[0], side="right")))
