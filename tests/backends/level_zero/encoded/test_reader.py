"""Reading the driver's command buffers changes nothing that a later reading could find."""

import mmap
import os
import re
import struct

import pytest
from backends.level_zero.command_buffers import malloc_heaps

pytestmark = pytest.mark.stack("intel:acm-g10")


def places_in_heaps(capture, heaps, pattern):
    """Where the bytes are in the memory that malloc manages, be it in use or free."""
    places = set()
    for start, end in heaps:
        with mmap.mmap(-1, end - start) as copy:
            os.preadv(capture.memory, [copy], start)
            places |= {start + match.start() for match in re.finditer(re.escape(pattern), copy)}
    return places


def test_the_reader_leaves_no_copy_of_a_command_where_the_driver_allocates(ctx, capture):
    commands, groups = ctx.command_list(), (0xE1234, 0x567, 0x89)
    # With so many, later allocations don't overwrite the whole of a copy.
    for _ in range(200):
        commands.launch(capture.kernel, capture.buffer, 1, groups=groups, group_size=1)
    # The heaps are listed just once, because that takes memory too.
    heaps, pattern = list(malloc_heaps()), struct.pack("<3I", *groups)
    the_drivers = places_in_heaps(capture, heaps, pattern)
    assert len(capture.places(groups[0])) == 200
    # This search ends at the launches' buffer, so no later read overwrites a copy of that.
    assert capture.has_word(groups[0])
    assert not places_in_heaps(capture, heaps, pattern) - the_drivers
