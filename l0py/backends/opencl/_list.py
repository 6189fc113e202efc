"""Spells each transfer of a command list as an OpenCL call."""

import struct
from typing import TypeAlias

from l0py.backends._interface import Native, NativeEvent, NativeMemory
from l0py.backends.opencl._commands import ListBase
from l0py.backends.opencl._stream import Stream

Triple: TypeAlias = tuple[int, int, int]
Signal: TypeAlias = NativeEvent | None
Wait: TypeAlias = tuple[NativeEvent, ...]

_pack = struct.Struct("3N").pack
_NO_BLOCK = 0


class List(ListBase):
    """Commands always run in order, which a list that isn't `in_order` allows too."""

    def __init__(self, handle: int, stream: Stream | None, parent: Native) -> None:
        super().__init__(stream)
        self.handle = handle
        self._parent = parent

    def copy(
        self,
        dst: NativeMemory,
        dst_offset: int,
        src: NativeMemory,
        src_offset: int,
        nbytes: int,
        signal: Signal,
        wait: Wait,
    ) -> None:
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

    def copy_region(
        self,
        dst: NativeMemory,
        dst_layout: Triple,
        src: NativeMemory,
        src_layout: Triple,
        extent: Triple,
        signal: Signal,
        wait: Wait,
    ) -> None:
        if dst.address and src.address:
            target, source = dst.address + dst_layout[0], src.address + src_layout[0]
            self.copy_on_host((target, *dst_layout[1:], source, *src_layout[1:], *extent), signal, wait)
            return
        # OpenCL wants a slice pitch that is a multiple of the row pitch, so slices go one by one.
        width, height, depth = extent
        dst_pitch, src_pitch = max(dst_layout[1], width), max(src_layout[1], width)
        region, zero = _pack(width, height, 1), _pack(0, 0, 0)
        self.barrier(None, wait)
        for z in range(depth):
            target, source = dst_layout[0] + z * dst_layout[2], src_layout[0] + z * src_layout[2]
            dst_origin = _pack(target % dst_pitch, target // dst_pitch, 0)
            src_origin = _pack(source % src_pitch, source // src_pitch, 0)
            arguments: tuple[int | bytes, ...]
            if dst.address:
                name = "clEnqueueReadBufferRect"
                arguments = (src.handle, _NO_BLOCK, src_origin, zero, region)
                arguments += (src_pitch, 0, dst_pitch, 0, dst.address + target)
            elif src.address:
                name = "clEnqueueWriteBufferRect"
                arguments = (dst.handle, _NO_BLOCK, dst_origin, zero, region)
                arguments += (dst_pitch, 0, src_pitch, 0, src.address + source)
            else:
                name = "clEnqueueCopyBufferRect"
                arguments = (
                    src.handle,
                    dst.handle,
                    src_origin,
                    dst_origin,
                    region,
                    src_pitch,
                    0,
                    dst_pitch,
                    0,
                )
            self.call(name, arguments, signal if z == depth - 1 else None, ())

    def write_image(
        self,
        image: Native,
        origin: Triple,
        extent: Triple,
        src: NativeMemory,
        src_offset: int,
        signal: Signal,
        wait: Wait,
    ) -> None:
        box = _pack(*origin), _pack(*extent)
        if src.address:
            arguments = (image.handle, _NO_BLOCK, *box, 0, 0, src.address + src_offset)
            self.call("clEnqueueWriteImage", arguments, signal, wait)
        else:
            self.call(
                "clEnqueueCopyBufferToImage", (src.handle, image.handle, src_offset, *box), signal, wait
            )

    def read_image(
        self,
        image: Native,
        origin: Triple,
        extent: Triple,
        dst: NativeMemory,
        dst_offset: int,
        signal: Signal,
        wait: Wait,
    ) -> None:
        box = _pack(*origin), _pack(*extent)
        if dst.address:
            arguments = (image.handle, _NO_BLOCK, *box, 0, 0, dst.address + dst_offset)
            self.call("clEnqueueReadImage", arguments, signal, wait)
        else:
            self.call(
                "clEnqueueCopyImageToBuffer", (image.handle, dst.handle, *box, dst_offset), signal, wait
            )

    def copy_image(
        self,
        dst: Native,
        dst_origin: Triple,
        src: Native,
        src_origin: Triple,
        extent: Triple,
        signal: Signal,
        wait: Wait,
    ) -> None:
        arguments = (src.handle, dst.handle, _pack(*src_origin), _pack(*dst_origin), _pack(*extent))
        self.call("clEnqueueCopyImage", arguments, signal, wait)

    def fill(
        self, dst: NativeMemory, offset: int, nbytes: int, pattern: bytes, signal: Signal, wait: Wait
    ) -> None:
        if not nbytes:
            self.barrier(signal, wait)
        elif dst.address:
            self.fill_on_host(dst.address + offset, nbytes, pattern, signal, wait)
        else:
            self.call(
                "clEnqueueFillBuffer", (dst.handle, pattern, len(pattern), offset, nbytes), signal, wait
            )

    def prefetch(self, memory: NativeMemory, offset: int, nbytes: int) -> None:
        """Nothing migrates."""

    def advise(self, memory: NativeMemory, offset: int, nbytes: int, advice: str) -> None:
        """Nothing migrates."""

    def signal(self, event: NativeEvent) -> None:
        self.barrier(event, ())

    def wait(self, events: Wait) -> None:
        self.barrier(None, events)

    def close(self) -> None:
        """A recording is ready to run as it is."""
