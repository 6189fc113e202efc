"""Demangles kernel names, and finds a kernel from a part of its name."""

from collections.abc import Collection

from l0py._errors import ArgumentError

# DPC++ emits a second kernel around each parallel_for, for ranges that it rounds up.
_SYCL_WRAPPERS = ("__pf_kernel_wrapper", "RoundedRangeKernel")
_MOST_LISTED = 12


def demangle(name: str) -> str:
    """Demangle a C++ name. Any other name is returned unchanged."""
    if not name.startswith("_Z"):
        return name
    import pycxxfilt

    try:
        # SYCL names a kernel by the type-info symbol of a class.
        return (pycxxfilt.demangle(name) or name).removeprefix("typeinfo name for ")
    except ValueError:
        return name


def find_kernel(names: Collection[str], wanted: str) -> str:
    """Return the kernel name that `wanted` selects: a mangled or demangled name, or a unique part of one."""
    if wanted in names:
        return wanted
    readable = {name: demangle(name) for name in names}
    partial = [name for name in names if wanted and (wanted in name or wanted in readable[name])]
    own = [name for name in partial if not any(wrapper in name for wrapper in _SYCL_WRAPPERS)]
    found = [name for name in names if readable[name] == wanted] or own or partial
    if len(found) == 1:
        return found[0]
    listed = [readable[name] for name in found or names]
    listing = "; ".join(listed[:_MOST_LISTED] + ["..."] * (len(listed) > _MOST_LISTED)) or "none"
    if found:
        raise ArgumentError(f"{wanted!r} is part of {len(found)} kernels' names. Choose one of: {listing}.")
    raise ArgumentError(f"The module has no kernel {wanted!r}. It has: {listing}.")
