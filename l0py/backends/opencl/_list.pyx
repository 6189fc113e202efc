"""Translates each transfer of a command list into OpenCL calls.

It is compiled so that no signal handler can run between the calls of one command.
"""

import struct
from typing import TYPE_CHECKING

from l0py.backends.opencl._commands import ListBase

if TYPE_CHECKING:
    from l0py.backends._interface import Native
    from l0py.backends.opencl._stream import CommandStream

_pack = struct.Struct("3N").pack
_NO_BLOCK = 0


class _Corner:
    """Where a rectangle starts: an address in host memory, or a column and a row in a plain buffer."""

    def __init__(self, memory, offset, pitch):
        self.handle = memory.handle
        self.pitch = pitch
        self.address = memory.address and memory.address + offset
        self.y, self.x = (0, 0) if memory.address else divmod(offset, pitch)


class List(ListBase):
    """Commands always run in order. That is also a valid order for a list with `in_order=False`."""

    def __init__(self, handle: int, stream: CommandStream | None, parent: Native) -> None:
        super().__init__(stream)
        self.handle = handle
        self._parent = parent

    def copy(self, dst, dst_offset, src, src_offset, nbytes, signal, wait):
        target, source = dst.address + dst_offset, src.address + src_offset
        if not nbytes:
            self.barrier(signal, wait)
        elif dst.address and src.address:
            self.copy_on_host((target, 0, 0, source, 0, 0, nbytes, 1, 1), signal, wait)
        elif dst.address:
            self.call(
                "clEnqueueReadBuffer", (src.handle, _NO_BLOCK, src_offset, nbytes, target), signal, wait
            )
        elif src.address:
            self.call(
                "clEnqueueWriteBuffer", (dst.handle, _NO_BLOCK, dst_offset, nbytes, source), signal, wait
            )
        else:
            arguments = (src.handle, dst.handle, src_offset, dst_offset, nbytes)
            self.call("clEnqueueCopyBuffer", arguments, signal, wait)

    def copy_region(self, dst, dst_layout, src, src_layout, extent, signal, wait):
        if dst.address and src.address:
            target, source = dst.address + dst_layout[0], src.address + src_layout[0]
            self.copy_on_host((target, *dst_layout[1:], source, *src_layout[1:], *extent), signal, wait)
            return
        # OpenCL wants a slice pitch that is a multiple of the row pitch, so slices go one by one.
        width, height, depth = extent
        dst_pitch, src_pitch = max(dst_layout[1], width), max(src_layout[1], width)
        self.barrier(None, wait)
        for z in range(depth):
            target, source = dst_layout[0] + z * dst_layout[2], src_layout[0] + z * src_layout[2]
            x = 0
            while x < width:
                # CUDA refuses a row that reaches over a multiple of its pitch, and PoCL then aborts.
                to, start = _Corner(dst, target + x, dst_pitch), _Corner(src, source + x, src_pitch)
                band = min(width - x, dst_pitch - to.x, src_pitch - start.x)
                x += band
                self._copy_rectangle(
                    to, start, band, height, signal if (z, x) == (depth - 1, width) else None
                )

    def _copy_rectangle(self, dst, src, width, height, signal):
        # CUDA refuses rows past the end of a slice, and by default a slice is only as high as the rectangle.
        region, rows = _pack(width, height, 1), max(dst.y, src.y) + height
        first, second = (dst, src) if src.address else (src, dst)
        box = _pack(first.x, first.y, 0), _pack(second.x, second.y, 0), region
        box_and_pitches = *box, first.pitch, first.pitch * rows, second.pitch, second.pitch * rows
        if second.address:
            name = "clEnqueueWriteBufferRect" if src.address else "clEnqueueReadBufferRect"
            self.call(name, (first.handle, _NO_BLOCK, *box_and_pitches, second.address), signal, ())
        else:
            self.call("clEnqueueCopyBufferRect", (src.handle, dst.handle, *box_and_pitches), signal, ())

    def write_image(self, image, origin, extent, src, src_offset, signal, wait):
        box = _pack(*origin), _pack(*extent)
        if src.address:
            arguments = (image.handle, _NO_BLOCK, *box, 0, 0, src.address + src_offset)
            self.call("clEnqueueWriteImage", arguments, signal, wait)
        else:
            self.call(
                "clEnqueueCopyBufferToImage", (src.handle, image.handle, src_offset, *box), signal, wait
            )

    def read_image(self, image, origin, extent, dst, dst_offset, signal, wait):
        box = _pack(*origin), _pack(*extent)
        if dst.address:
            arguments = (image.handle, _NO_BLOCK, *box, 0, 0, dst.address + dst_offset)
            self.call("clEnqueueReadImage", arguments, signal, wait)
        else:
            self.call(
                "clEnqueueCopyImageToBuffer", (image.handle, dst.handle, *box, dst_offset), signal, wait
            )

    def copy_image(self, dst, dst_origin, src, src_origin, extent, signal, wait):
        arguments = (src.handle, dst.handle, _pack(*src_origin), _pack(*dst_origin), _pack(*extent))
        self.call("clEnqueueCopyImage", arguments, signal, wait)

    def fill(self, dst, offset, nbytes, pattern, signal, wait):
        if not nbytes:
            self.barrier(signal, wait)
        elif dst.address:
            self.fill_on_host(dst.address + offset, nbytes, pattern, signal, wait)
        else:
            self.call(
                "clEnqueueFillBuffer", (dst.handle, pattern, len(pattern), offset, nbytes), signal, wait
            )

    def prefetch(self, memory, offset, nbytes):
        """Nothing migrates."""

    def advise(self, memory, offset, nbytes, advice):
        """Nothing migrates."""

    def signal(self, event):
        self.barrier(event, ())

    def wait(self, events):
        self.barrier(None, events)

    def close(self):
        """A recording is ready to run as it is."""
