"""Keeps `typing.get_type_hints` working on the methods of compiled classes.

Their annotations exist to generate the stubs, and name types that are never imported at run time. Cython also
stores them as strings on each method, where evaluating them would raise NameError.
"""


def clear_annotations(*compiled: type) -> None:
    for kind in {base for each in compiled for base in each.__mro__}:
        for member in vars(kind).values():
            getattr(member, "__annotations__", {}).clear()
