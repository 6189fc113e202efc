"""Builds the new state of a mutable list's launch from its old state and an update.

The update goes through the checks of any launch, with a placeholder for each argument that doesn't change.
Those arguments are then copied in their packed form, since the program may have closed or altered the objects
that it first passed.
"""

cimport cython
from cpython.ref cimport Py_INCREF, Py_XDECREF, Py_XINCREF, PyObject
from libc.string cimport memcpy

from l0py.backends._interface cimport Launch
from l0py.core.program._arguments cimport BUFFER, LOCAL_SIZE, VALUE, KernelHandle, refusal
from l0py.core.program._kernel cimport Binding, bind, check_cooperative

from collections.abc import Mapping

import numpy as np

from l0py.core.program import _arguments


@cython.final
cdef class Revision:
    """One immutable state of a launch.

    `reached` lists the memory that the kernel reaches through stored addresses. Its keys say where that
    memory came from, so that an update can replace just one source: the position of a struct argument,
    "uses", or "bound" for all that came with a bound kernel. For a checked kernel, the lists also hold the
    extents of that memory.
    """

    cdef Revision revised(self, arguments, groups, global_size, group_size, uses):
        cdef Binding old = self.binding
        cdef const Launch* was = &old.packed.launch
        cdef KernelHandle handle = old.kernel_handle
        if handle.stand_in is not None:
            handle = handle.stand_in
        cdef dict changes = by_position(handle, arguments)
        cdef bint keeps_count = groups is None and global_size is None
        cdef bint keeps_sizes = keeps_count and group_size is None
        if keeps_count and (keeps_sizes or old.global_size is None):
            groups = was.groups[0], was.groups[1], was.groups[2]
        elif keeps_count:
            global_size = old.global_size
        if group_size is None and (keeps_sizes or old.has_group_size):
            group_size = was.group_size[0], was.group_size[1], was.group_size[2]
        cdef Binding new = bind(
            handle, with_placeholders(old, changes), groups, global_size, group_size, uses, False,
            old.round_up and groups is None, None,
        )
        new.round_up = old.round_up
        if keeps_sizes:
            new.global_size, new.has_group_size = old.global_size, old.has_group_size
        cdef Revision revision = Revision.__new__(Revision)
        revision.binding = new
        revision.reached = self.reached | reached_by(new, changes, uses)
        take_over(new, old, changes, keeps_count)
        set_reached(new, revision.reached)
        if was.cooperative:
            check_cooperative(new.kernel_handle, &new.packed.launch)
        return revision


cdef Revision first_revision(Binding binding, tuple arguments, uses):
    """`arguments` and `uses` are what the binding was made of, or None if those are no longer known."""
    cdef Revision revision = Revision.__new__(Revision)
    revision.binding = binding
    if arguments is None:
        revision.reached = {"bound": reached_in(binding)}
    else:
        revision.reached = reached_by(binding, dict(enumerate(arguments)), uses)
    return revision


cdef dict by_position(KernelHandle handle, arguments):
    cdef dict changes = {}
    if arguments is None:
        return changes
    if type(arguments) is not dict and not isinstance(arguments, Mapping):
        raise refusal(
            handle, f"update takes a dict of values by parameter name or position, but got {arguments!r}."
        )
    for key, value in arguments.items():
        position = position_of(handle, key)
        if position in changes:
            raise refusal(handle, f"the update gives parameter {position} twice, by name and by position.")
        changes[position] = value
    return changes


cdef Py_ssize_t position_of(KernelHandle handle, key) except -1:
    if isinstance(key, str):
        for parameter in handle.signature.parameters:
            if key and parameter.name == key:
                return parameter.index
    elif (type(key) is int or isinstance(key, np.integer)) and 0 <= key < handle.count:
        return key
    raise refusal(handle, f"there is no parameter {key!r}. Give one's name, or its position counted from 0.")


cdef tuple with_placeholders(Binding binding, dict changes):
    cdef KernelHandle handle = binding.kernel_handle
    cdef list values = []
    cdef Py_ssize_t i
    for i in range(handle.count):
        if i in changes:
            values.append(changes[i])
        # The real size is needed, as the limit applies to the sum of all local arguments.
        elif handle.slots[i].takes == LOCAL_SIZE:
            values.append(_arguments.Local(binding.packed.launch.arguments[i].size))
        else:
            values.append(None if handle.slots[i].takes == BUFFER else _arguments.KEPT)
    return tuple(values)


cdef int take_over(Binding new, Binding old, dict changes, bint keeps_count) except -1:
    cdef Launch* launch = &new.packed.launch
    cdef const Launch* was = &old.packed.launch
    cdef Py_ssize_t i
    for i in range(launch.count):
        if i not in changes:  # A placeholder owns nothing.
            launch.arguments[i] = was.arguments[i]
            Py_XINCREF(launch.arguments[i].owner)
    if new.packed.extents:
        (<list>new.packed.extents).extend([
            extent for extent in <list>old.packed.extents
            if extent[0] >= 0 and extent[0] not in changes and launch.arguments[<size_t>extent[0]].owner
        ])
    if keeps_count:
        launch.counts, launch.counts_offset = was.counts, was.counts_offset
        Py_XINCREF(launch.counts)
    launch.has_offset = was.has_offset
    memcpy(launch.offset, was.offset, sizeof(was.offset))
    return 0


cdef list reached_in(Binding binding):
    cdef list natives = <list>binding.packed.launch.uses if binding.packed.launch.uses else []
    cdef list extents = <list>binding.packed.extents if binding.packed.extents else []
    return natives + [extent for extent in extents if extent[0] < 0]


cdef dict reached_by(Binding binding, dict changes, uses):
    """Return the `Revision.reached` entries for the changed struct arguments and for `uses`.

    A binding doesn't record which argument each buffer came from, so each one is packed again by itself.
    """
    cdef dict reached = {}
    for position, value in changes.items():
        if binding.kernel_handle.slots[<Py_ssize_t>position].takes == VALUE:
            alone = pack_alone(binding, {position: value}, None) if binding.packed.launch.uses else binding
            reached[position] = reached_in(alone)
    if uses is not None:
        reached["uses"] = reached_in(pack_alone(binding, {}, uses))
    return reached


cdef Binding pack_alone(Binding binding, dict changes, uses):
    return bind(
        binding.kernel_handle, with_placeholders(binding, changes), 1, None, binding.packed.launch.group_size,
        uses, False, False, None,
    )


cdef int set_reached(Binding binding, dict reached) except -1:
    cdef list everything = [each for found in reached.values() for each in found], extents
    cdef list uses = [each for each in everything if type(each) is not tuple]
    if binding.packed.extents:
        extents = <list>binding.packed.extents
        extents[:] = [each for each in extents if each[0] >= 0]
        extents += [each for each in everything if type(each) is tuple]
    if uses:
        Py_XDECREF(binding.packed.launch.uses)
        Py_INCREF(uses)
        binding.packed.launch.uses = <PyObject*>uses
    return 0
