"""The constants and records that the host shares with spirv/checks.cl, which explains them."""

from enum import IntEnum

import numpy as np

# The bits of a tag, which identifies the object that a pointer came from.
INDEX = 0xFFFFFF
GLOBAL = 0x1000000
LOCAL = 0x2000000
PRIVATE = 0x4000000
NOWHERE = 0x8000000
READ_ONLY = 0x10000000
LOOSE = 0x20000000
NAMED = 0x40000000
QUIET = 0x80000000

# The bits of a mode, which says what an access does.
READ = 1
WRITE = 2
ATOMIC_READ = 4
ATOMIC_WRITE = 8
NEEDS_VALUE = 16
ACQUIRES = 32

OTHER_GROUP = 16
FINISHED = 0xFFFFFFFF
CELL_SIZE = 8
KINDS = ("bounds", "alignment", "read_only", "assert", "barrier", "race", "uninitialized")


class Gap(IntEnum):
    """The reason why part of a launch couldn't be checked."""

    UNKNOWN_POINTER = 0
    OPAQUE_CODE = 1
    ORDERED_BY_ATOMICS = 2
    MANY_BARRIERS = 3
    MANY_GROUPS = 4


OBJECT = np.dtype(
    [
        (name, "u8")
        for name in ("address", "size", "tag", "cells", "written", "escaped", "known_start", "known_end")
    ]
)
LAUNCH = np.dtype(
    [
        *(("lowest", "u4", 4), ("slots", "u4", 4), ("counts", "u4", 8), ("noted", "u4", 8)),
        *((name, "u8") for name in ("local_cells", "cells_per_group", "tracked_groups", "object_count")),
    ]
)
FAULT = np.dtype(
    [
        *((name, "u4") for name in ("kind", "site", "tag", "other")),
        *(("offset", "i8"), ("size", "u8"), ("bytes", "u8"), ("id", "u8", 3)),
    ]
)
REPORT = np.dtype(
    [("flagged", "u4"), ("counts", "u4", len(KINDS)), ("gaps", "u4", 8), ("faults", FAULT, (4, 16))]
)
