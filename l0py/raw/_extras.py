"""What `ze` holds beside the generated names."""

from l0py.raw._struct import Handle, Struct, memory_at

__all__ = [
    "ZE_BIT",
    "ZE_MAJOR_VERSION",
    "ZE_MAKE_VERSION",
    "ZE_MINOR_VERSION",
    "Handle",
    "Struct",
    "memory_at",
]


def ZE_MAKE_VERSION(major: int, minor: int) -> int:
    return major << 16 | minor & 0xFFFF


def ZE_MAJOR_VERSION(version: int) -> int:
    return version >> 16


def ZE_MINOR_VERSION(version: int) -> int:
    return version & 0xFFFF


def ZE_BIT(index: int) -> int:
    return 1 << index
