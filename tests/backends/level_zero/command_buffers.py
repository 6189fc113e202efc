"""Reads the GPU commands that Intel's driver has encoded in this process, in capture mode.

A test appends *markers*: launches or copies that carry a number which no other command has. `Capture.path`
finds one in the driver's command buffers, and follows the commands and jumps as the engine would, up to
another. The functions at the end say what such a path orders. They look at addresses, and not at the values
that are written there. None of this shows what a GPU does with the commands.
"""

import itertools
import mmap
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from support import kernel_path

import l0py

ADDRESS_MASK = (1 << 48) - 1
PAGE = 4096
THREAD_HEAP = 64 << 20  # glibc aligns the heap of a thread to its largest size.
SCANNED_BYTES = 1 << 20  # A heap is read in pieces of this size.
SEARCHED_BYTES = 1 << 16  # A test's commands are this near to the start of their buffer.
PACKET_BYTES = 32  # A command that writes timestamps fills this much, and a semaphore polls a part of it.

# The top three bits of a command's first word name the unit that executes it.
STREAMER, BLITTER, RENDERER, RESOURCE_BARRIER = 0, 2, 3, 5
# The streamer's opcodes.
BATCH_END, SEMAPHORE, STORE, STORE_REGISTER, FLUSH = 0x0A, 0x1C, 0x20, 0x24, 0x26
ATOMIC, BATCH_START, WIDE_SEMAPHORE = 0x2F, 0x31, 0x3B
# The upper halves of the renderer's first words.
WALKERS = (0x7105, 0x7208, 0x7220)
PIPE_CONTROL, PIPELINE_SELECT = 0x7A00, 0x6904
# The blitter's opcodes for a copy, each with the word that holds the destination.
COPIES = {0x41: 4, 0x5A: 7}
GROUP_COUNT_WORD = 7

serials = itertools.count(1)


class Command(NamedTuple):
    """`kind` is work, stall, semaphore, store, jump, call, end or other."""

    kind: str
    addresses: tuple[int, ...] = ()  # What it writes when it has finished, polls, or jumps to.
    marker: int | None = None

    def __repr__(self):
        return self.kind + "".join(f" {address:#x}" for address in self.addresses[:2])


def length(header):
    unit = header >> 29
    if (unit == STREAMER and header >> 23 < 0x10) or header >> 16 == PIPELINE_SELECT:
        return 1
    return (header & 0xFF) + 2


def decode(words):
    """The command that these words are, or None if they are none."""

    def address_at(index):
        return (words[index + 1] << 32 | words[index]) & ADDRESS_MASK

    header, unit = words[0], words[0] >> 29
    if unit == STREAMER:
        opcode = header >> 23
        if opcode == BATCH_END:
            return Command("end")
        if opcode == BATCH_START:
            return Command("call" if header >> 22 & 1 else "jump", (address_at(1),))
        if opcode in (SEMAPHORE, WIDE_SEMAPHORE):
            return Command("semaphore", (address_at(2 if opcode == SEMAPHORE else 3),))
        if opcode in (STORE, ATOMIC, STORE_REGISTER):
            return Command("store", (address_at(2 if opcode == STORE_REGISTER else 1),))
        if opcode == FLUSH:
            return Command("stall", (address_at(1),) if header >> 14 & 3 else ())
    elif unit == BLITTER:
        if (index := COPIES.get(header >> 22 & 0x7F)) is not None:
            return Command("work", marker=words[index])
    elif unit == RESOURCE_BARRIER:
        return Command("stall")
    elif unit != RENDERER:
        return None
    elif header >> 16 == PIPE_CONTROL:
        return Command(
            "stall" if words[1] >> 20 & 1 else "other", (address_at(2),) * bool(words[1] >> 14 & 3)
        )
    elif header >> 16 in WALKERS:
        # Each generation keeps the addresses of a walker's own writes in other words.
        found = (address_at(index) for index in range(GROUP_COUNT_WORD + 3, len(words) - 1))
        return Command("work", tuple(address for address in found if address >> 32), words[GROUP_COUNT_WORD])
    return Command("other")


class Allocation(NamedTuple):
    gpu: int
    cpu: int
    size: int


def malloc_heaps():
    """The main heap and the other threads', since a thread reuses the blocks that it freed for another."""
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, access, _, _, _, *name = line.split()
        start, end = (int(bound, 16) for bound in span.split("-"))
        of_a_thread = (
            not name and access == "rw-p" and start % THREAD_HEAP == 0 and end - start <= THREAD_HEAP
        )
        if of_a_thread or name == ["[heap]"]:
            yield start, end


class Capture:
    """Appends markers to a context's lists, and reads them back.

    What it reads must never be copied to memory from malloc, as `bytes` and NumPy's results are. The driver
    takes its buffers from malloc and doesn't clear them, so a freed copy of a marker would turn up in one,
    and pass for the command that runs. Every read therefore goes to `window`, which is a mapping of its own.
    """

    def __init__(self, ctx):
        self.kernel = ctx.load_module(kernel_path("arguments")).kernel("add")
        self.buffer = ctx.alloc(1 << 20, np.int32)
        self.memory = os.open("/proc/self/mem", os.O_RDONLY)
        self.window = np.frombuffer(mmap.mmap(-1, SCANNED_BYTES + PAGE), np.uint8)
        self.allocations = set()
        self.drafts = {}

    def close(self):
        os.close(self.memory)

    def mark(self, commands, **events):
        """Appends a marker, and returns its number."""
        serial = next(serials)
        if commands.engine.compute:
            marker = 0xC0000 + serial
            commands.launch(self.kernel, self.buffer, 1, groups=marker, group_size=1, **events)
        else:
            target = self.buffer[16 * serial :][:16]
            commands.copy(target, self.buffer[:16], **events)
            marker = target.address & 0xFFFFFFFF
        # A recorded list with events is encoded anew when it is executed, and this first copy never runs.
        if isinstance(commands, l0py.CommandList):
            if not self._starts(marker):
                self._find_allocations()
            self.drafts[marker] = self._starts(marker)
        return marker

    def path(self, first, last=None):
        """The commands from one marker to another, or else to the end of the first one's submission."""
        return min(self._paths(first, last), key=len)

    def places(self, marker):
        """The addresses of the commands that carry a marker."""
        self._find_allocations()
        return self._starts(marker)

    def has_word(self, value):
        """Whether a command buffer or a heap of arguments holds this 32-bit value."""
        self._find_allocations()
        return any(value in self._read(each.cpu, min(each.size, SEARCHED_BYTES)) for each in self.allocations)

    def waits_for(self, markers, addresses):
        """Whether a write to one of the addresses is awaited between two markers."""
        # What earlier executions left in memory can offer other paths beside the real one.
        paths = self._paths(*markers)
        return any(_polls(path, addresses) for path in paths) or any(
            self._is_relayed(path, addresses) for path in paths
        )

    def _is_relayed(self, path, addresses):
        """Whether another list starts on a write of the path, polls an address, and releases the path."""
        self._find_allocations()
        return any(
            _polls(detour, addresses)
            for index, command in enumerate(path)
            for written in _writes(command)
            for found, at, _ in self._commands_with(written & 0xFFFFFFFF, (2, 3))
            if found == Command("semaphore", (written,))
            for detour in self._follow(
                at, lambda last, rest=path[index:]: _polls(rest, _writes(last)), [], None
            )
        )

    def _read(self, address, nbytes, dtype=np.uint32):
        """The words at an address, which last until the next read."""
        try:
            nbytes = os.preadv(self.memory, [self.window[:nbytes]], address)
        except OSError:  # It was unmapped.
            nbytes = 0
        return self.window[:nbytes].view(dtype)

    def _find_allocations(self):
        # The driver's record of an allocation holds its GPU address, one more word, its size and its address.
        self.allocations = set()
        window = self.window.ctypes.data
        for start, end in malloc_heaps():
            for at in range(start, end, SCANNED_BYTES):
                words = self._read(at, min(SCANNED_BYTES + 24, end - at), np.uint64)
                # Sizes are multiples of 64 KiB. Masking them would copy the other bits of every word.
                sizes, low_bits = words[2:-1], words.view(np.uint16)[::4][2:-1]
                for i in np.flatnonzero((sizes != 0) & (sizes < 2 << 20) & (low_bits == 0)):
                    gpu, _, size, cpu = words[i : i + 4].tolist()
                    # The record of a freed allocation can point to where the window now is.
                    is_window = window - size < cpu < window + self.window.size
                    if gpu and 1 << 32 < cpu < 1 << 47 and (gpu | cpu) % PAGE == 0 and not is_window:
                        self.allocations.add(Allocation(gpu & ADDRESS_MASK, cpu, size))

    def _commands_with(self, value, offsets):
        """Each command that has the value in one of these words, with its address and the next one's."""
        for start in {allocation.cpu for allocation in self.allocations}:
            for index in (self._read(start, SEARCHED_BYTES) == value).nonzero()[0]:
                for at in (start + 4 * (int(index) - offset) for offset in offsets):
                    command, following = self._command_at(at)
                    if command:
                        yield command, at, following

    def _command_at(self, address):
        words = self._read(address, 4 * 260).tolist()
        try:
            return decode(words[: length(words[0])]), address + 4 * length(words[0])
        except IndexError:  # These words are data.
            return None, None

    def _starts(self, marker):
        found = self._commands_with(marker, {GROUP_COUNT_WORD, *COPIES.values()})
        return {at for command, at, _ in found if command.marker == marker}

    def _paths(self, first, last):
        def is_last(command):
            return command.kind == "end" if last is None else command.marker == last

        for attempt in range(2):
            starts = self._starts(first)
            paths = [
                [command for command in path if command.kind != "other"]
                for at in starts - self.drafts.get(first, set()) or (starts if attempt else ())
                for path in self._follow(at, is_last, [], None)
            ]
            if paths:
                return paths
            self._find_allocations()
        raise AssertionError("The command buffers hold no path between the markers.")

    def _follow(self, at, is_last, path, back, entered=()):
        """Yields each way on from an address. `back` is where the buffer's end returns to, if it is known."""
        # Records of freed allocations give a jump several targets, so a loop through them would never end.
        if (at, back) in entered:
            return
        entered = (*entered, (at, back))
        path = list(path)
        while len(path) < 1000:
            command, following = self._command_at(at)
            if command is None:
                return
            path.append(command)
            if is_last(command):
                yield path
                return
            if command.kind in ("jump", "call"):
                back = following if command.kind == "call" else back
                for gpu, cpu, size in self.allocations:
                    if 0 <= (offset := command.addresses[0] - gpu) < size:
                        yield from self._follow(cpu + offset, is_last, path, back, entered)
                return
            if command.kind == "end" and back:
                following, back = back, None
            elif command.kind == "end" and not any(earlier.kind == "end" for earlier in path[:-1]):
                # An immediate list goes on behind the end. The 2022 driver's queues call each list.
                if onward := list(self._follow(following, is_last, path, None, entered)):
                    yield from onward
                else:
                    for caller in self._callers(at):
                        yield from self._follow(caller, is_last, path, None, entered)
                return
            at = following

    def _callers(self, inside):
        for gpu, cpu, size in self.allocations:
            if 0 <= inside - cpu < size:
                for command, _, following in self._commands_with(gpu & 0xFFFFFFFF, [1]):
                    if command == Command("call", (gpu,)):
                        yield following


def _covers(written, polled):
    return any(0 <= address - start < PACKET_BYTES for start in written for address in polled)


def _writes(command):
    return command.addresses if command.kind in ("stall", "store") else ()


def _polls(path, addresses):
    polled = (command.addresses for command in path if command.kind == "semaphore")
    return bool(addresses) and any(_covers(addresses, each) for each in polled)


def _once_finished(path):
    """The part of a path that the engine reaches only when the work at its start has finished."""
    for index, command in enumerate(path):
        if command.kind == "stall" or _polls([command], path[0].addresses):
            return path[index:]
    return []


def is_ordered(path):
    """Whether the work at the start of a path has finished when the engine reaches the end."""
    return bool(_once_finished(path))


def reports(path):
    """The addresses that are written only when the work at the start of a path has finished."""
    return {
        *path[0].addresses,
        *(address for command in _once_finished(path) for address in _writes(command)),
    }


def steps(path):
    """Splits a path into those from each piece of work to the next."""
    starts = [index for index, command in enumerate(path) if command.kind == "work"]
    return [path[start : end + 1] for start, end in itertools.pairwise(starts)]
