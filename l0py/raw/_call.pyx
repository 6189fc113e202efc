"""Calls any Level Zero function from its row in the generated table."""

cimport cython
from cpython.memoryview cimport PyMemoryView_GET_BUFFER
from cpython.object cimport PyObject
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from l0py.raw cimport capi as ze
from l0py.raw._loader cimport check, has_function, load_error
from l0py.raw._struct cimport Block, Record, Struct, Type, new_block, refusal
from l0py.raw._types cimport (
    Pointer, Reference, Value, as_items, callbacks_exist, decode, encode_number, is_number, pack, unpack
)

import operator
import warnings
from typing import TYPE_CHECKING

from l0py._errors import ArgumentError, DriverError
from l0py.raw._generated.results import RESULT_NAMES
from l0py.raw._struct import REFUSALS
from l0py.raw._types import Integer

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

cdef extern from "Python.h":
    ctypedef struct PyMethodDef:
        const char* ml_name
        void* ml_meth
        int ml_flags
        const char* ml_doc

    int METH_FASTCALL, METH_KEYWORDS
    bint PyLong_CheckExact(PyObject* value)
    long long PyLong_AsLongLongAndOverflow(PyObject* value, int* overflow)
    object PyCFunction_NewEx(PyMethodDef* definition, object self, object module)

cdef union Slot:
    uint64_t integer
    double real
    char* pointer

include "_generated/dispatch.pxi"

cdef enum:
    MAX_PARAMETERS = 16

cdef enum Role:
    INPUT  # given by the caller
    ITEMS  # an array given by the caller
    LENGTH  # of ITEMS
    OUTPUT  # a number, handle or pointer that the driver writes
    RECORD  # a struct that the driver fills
    COUNT  # of RESULTS: their capacity going in, and their number coming out
    RESULTS  # an array that the driver fills

ROLES: dict[str, int] = {
    "input": INPUT, "items": ITEMS, "length": LENGTH, "output": OUTPUT, "record": RECORD, "count": COUNT,
    "results": RESULTS,
}

# The state of one call, by C parameter.
cdef struct Frame:
    Slot slots[MAX_PARAMETERS]  # what the function is passed
    Slot cells[MAX_PARAMETERS]  # the scalars that pointer parameters point to
    Py_ssize_t lengths[MAX_PARAMETERS]  # of an array, or -1 until it is known
    PyObject* given[MAX_PARAMETERS]


@cython.final
cdef class Parameter:
    cdef str name, declared
    cdef Role role
    cdef Type type
    cdef object struct_class
    cdef int index, link
    cdef Py_ssize_t capacity
    cdef bint pointed, nonnull, optional, returned, is_value, is_text, is_bytes

    def __init__(
        self,
        index: int,
        name: str,
        declared: str,
        role: str,
        Type type,
        link: int,
        optional: bool,
        returned: bool,
        capacity: int,
    ) -> None:
        self.index, self.name, self.declared, self.type, self.link = index, name, declared, type, link
        self.optional, self.returned, self.capacity = optional, returned, capacity
        self.role = ROLES[role.split()[-1]]
        self.nonnull = role.startswith("nonnull ")
        self.pointed = role.startswith("pointed ")
        self.is_value = isinstance(type, Value)
        if isinstance(type, Reference) and (<Reference>type).record is not None:
            self.struct_class = (<Reference>type).record.cls
        self.is_text = type.size == 1 and "char" in declared
        self.is_bytes = type.size == 1 and "uint8_t" in declared


@cython.final
cdef class Function:
    cdef PyMethodDef definition
    cdef str name
    cdef bytes c_name, doc
    cdef int index, required
    cdef Type result
    cdef tuple parameters, inputs, outputs, arrays
    cdef dict positions
    cdef int order[MAX_PARAMETERS]
    cdef bint has_result, answers, quick, scalar
    # For a function that takes only integers and handles: how many, and each one's usual class and range.
    cdef Py_ssize_t plain_count
    cdef PyObject* classes[MAX_PARAMETERS]
    cdef uint64_t highest[MAX_PARAMETERS]

    cdef object call(self, PyObject** arguments, Py_ssize_t count, PyObject* keywords):
        cdef Frame frame
        cdef Parameter parameter = None
        cdef Py_ssize_t size = len(self.parameters)
        cdef uint64_t result
        # `held` has each parameter's array or struct, and `scratch` keeps what converted pointers point to.
        cdef list held = None if self.scalar else [None] * size
        cdef Block scratch = None if self.scalar else Block.__new__(Block)
        for i in range(size):
            frame.slots[i].integer = frame.cells[i].integer = 0
            frame.lengths[i] = -1
            frame.given[i] = NULL
        self.bind(&frame, arguments, count, keywords)
        try:
            for parameter in self.inputs:
                self.convert(&frame, parameter, held, scratch)
        except REFUSALS as reason:
            raise refusal(f"{self.name}: {parameter.name} is `{parameter.declared}`", reason) from None

        result = self.invoke_with_arrays(&frame, held) if self.arrays else self.invoke(&frame)
        if self.has_result and result != ze.ZE_RESULT_SUCCESS:
            self.judge(&frame, <uint32_t>result, held)
        elif not self.has_result and result in (0, 0xFFFFFFFFu) and not has_function(self.c_name):
            if load_error():
                check(ze.ZE_RESULT_ERROR_UNINITIALIZED, self.c_name)
            check(ze.ZE_RESULT_ERROR_UNSUPPORTED_FEATURE, self.c_name)

        if not self.outputs:
            return self.result.load(<char*>&result, None) if self.answers else None
        if len(self.outputs) == 1 and not self.answers:
            return self.output(&frame, <Parameter>self.outputs[0], held, scratch)
        values = [self.result.load(<char*>&result, None)] if self.answers else []
        for parameter in self.outputs:
            values.append(self.output(&frame, parameter, held, scratch))
        return tuple(values)

    cdef int bind(self, Frame* frame, PyObject** arguments, Py_ssize_t count, PyObject* keywords) except -1:
        cdef Py_ssize_t i
        cdef int index
        if count > len(self.positions):
            raise self.misuse(f"got {count} arguments")
        for i in range(count):
            frame.given[self.order[i]] = arguments[i]
        if keywords:
            for i, name in enumerate(<tuple>keywords):
                index = self.positions.get(name, -1)
                if index < 0 or frame.given[index]:
                    raise self.misuse(f"has no parameter {name}" if index < 0 else f"got {name} twice")
                frame.given[index] = arguments[count + i]
        for i in range(count, self.required):
            if not frame.given[self.order[i]]:
                raise self.misuse(f"is missing {list(self.positions)[i]}")
        return 0

    cdef object misuse(self, str problem):
        return ArgumentError(f"{self.name}({', '.join(self.positions)}) {problem}")

    cdef int convert(self, Frame* frame, Parameter parameter, list held, Block scratch) except -1:
        cdef int i = parameter.index
        cdef char* slot = <char*>&frame.slots[i]
        cdef Struct record
        value = <object>frame.given[i] if frame.given[i] else None
        if value is None and not parameter.optional:
            raise TypeError("it can't be None")
        if parameter.role == INPUT:
            # A null pointer and the caller's own struct need nothing kept alive, so a launch creates no dict.
            if value is None:
                return 0
            if type(value) is parameter.struct_class and (<Struct>value).data:
                frame.slots[i].pointer = (<Struct>value).data
                return 0
            if parameter.link < 0:
                return parameter.type.store(slot, value, scratch)
            return self.convert_sized(frame, parameter, value, scratch)
        if parameter.role == ITEMS:
            return self.convert_items(frame, parameter, value, held)
        if parameter.role == RESULTS:
            return self.convert_results(frame, parameter, value, held)
        if parameter.role == RECORD:
            held[i] = record = (
                (<Record>parameter.type).create() if value is None else (<Record>parameter.type).expect(value)
            )
            frame.slots[i].pointer = record.data
        else:
            frame.slots[i].pointer = <char*>&frame.cells[i]
            if value is not None:
                parameter.type.store(<char*>&frame.cells[i], value, scratch)
        return 0

    cdef int convert_sized(self, Frame* frame, Parameter parameter, value, Block scratch) except -1:
        cdef char* slot = <char*>&frame.slots[parameter.index]
        cdef char* cell = <char*>&frame.cells[parameter.index]
        cdef uint64_t size = frame.slots[parameter.link].integer
        if parameter.is_value and is_number(value):
            (<char**>slot)[0] = cell
            return encode_number(cell, size, value)
        parameter.type.store(slot, value, scratch)
        cdef Py_ssize_t length = parameter.type.length(slot, scratch)
        if length >= 0 and <uint64_t>length < size:
            name = (<Parameter>self.parameters[parameter.link]).name
            raise ValueError(f"it has {length} bytes, but {name} is {size}")
        return 0

    cdef int convert_items(self, Frame* frame, Parameter parameter, value, list held) except -1:
        cdef int i = parameter.index
        cdef Py_ssize_t length = 0
        if value is None:
            # A null array that shares its length with another says nothing about that length.
            return 0
        if parameter.is_bytes:
            held[i] = view = memoryview(value).cast("B")
            frame.slots[i].pointer = <char*>PyMemoryView_GET_BUFFER(view).buf
            length = len(view)
        elif items := as_items(value):
            held[i] = block = pack(parameter.type, items)
            frame.slots[i].pointer = (<Block>block).data
            length = len(items)
        frame.lengths[i] = length
        return self.set_length(frame, parameter.link, length)

    cdef int set_length(self, Frame* frame, int i, Py_ssize_t length) except -1:
        cdef Parameter parameter = <Parameter>self.parameters[i]
        if frame.lengths[i] not in (-1, length):
            other = f"another array makes {parameter.name} {frame.lengths[i]}"
            raise ValueError(f"it has {length} items, but {other}")
        frame.lengths[i] = length
        if not parameter.pointed and parameter.role == LENGTH:
            return parameter.type.store(<char*>&frame.slots[i], length, None)
        return parameter.type.store(<char*>&frame.cells[i], length, None)

    cdef int convert_results(self, Frame* frame, Parameter parameter, value, list held) except -1:
        cdef tuple items = None
        cdef Py_ssize_t length = parameter.capacity or -1
        if isinstance(parameter.type, Record) and hasattr(value, "__len__"):
            items = as_items(value)
            length = len(items)
        elif value is not None and (length := operator.index(value)) < 0:
            raise ValueError(f"expected a number of items, got {length}")
        if parameter.link >= 0 and (<Parameter>self.parameters[parameter.link]).role == LENGTH:
            length = length if length >= 0 else max(frame.lengths[parameter.link], 0)
        if length >= 0:
            if parameter.link >= 0:
                self.set_length(frame, parameter.link, length)
            self.allocate(frame, parameter, length, items, held)
        return 0

    cdef int allocate(
        self, Frame* frame, Parameter parameter, Py_ssize_t length, tuple items, list held
    ) except -1:
        cdef size_t stride = parameter.type.size
        cdef Block block, pointers = None
        cdef Py_ssize_t i
        if items is None:
            block = new_block(<object>length * stride)
            if isinstance(parameter.type, Record):
                for i in range(length):
                    parameter.type.prepare(block.data + i * stride)
        else:
            block = pack(parameter.type, items)
        if parameter.pointed:
            # One pointer for each element serves a driver that writes (*p)[i] and one that writes *p[i].
            pointers = new_block(length * sizeof(char*))
            for i in range(length):
                (<char**>pointers.data)[i] = block.data + i * stride
        held[parameter.index] = block, pointers, items
        frame.lengths[parameter.index] = length
        if length:
            frame.slots[parameter.index].pointer = pointers.data if parameter.pointed else block.data
        return 0

    cdef inline uint64_t invoke(self, Frame* frame) noexcept:
        # A driver's thread can hold one of its locks while it waits for the GIL to run a callback.
        if self.quick and not callbacks_exist():
            return dispatch(self.index, frame.slots)
        with nogil:
            return dispatch(self.index, frame.slots)

    cdef uint64_t invoke_with_arrays(self, Frame* frame, list held) except? 0xFFFFFFFFu:
        """Call the function twice if need be: first for the lengths that the caller didn't give."""
        cdef Parameter parameter
        cdef Frame query = frame[0]
        cdef uint64_t result
        cdef bint empty = True
        unknown = [parameter for parameter in self.arrays if frame.lengths[parameter.index] < 0]
        if not unknown:
            return self.invoke(frame)
        for parameter in self.arrays:
            query.slots[parameter.index].pointer = <char*>query.cells if parameter.nonnull else NULL
            memset(&frame.cells[parameter.link], 0, sizeof(Slot))
        result = self.invoke(&query)
        if result != ze.ZE_RESULT_SUCCESS and not is_warning(<uint32_t>result):
            return result
        for parameter in unknown:
            query.cells[parameter.link] = frame.cells[parameter.link]
            self.allocate(frame, parameter, frame.cells[parameter.link].integer, None, held)
        for parameter in self.arrays:
            empty &= frame.lengths[parameter.index] == 0
        if empty:
            return result
        frame.cells = query.cells
        return self.invoke(frame)

    cdef int judge(self, Frame* frame, uint32_t result, list held) except -1:
        """Raise for a failing result. A warning is issued, and a status that the function returns passes."""
        if is_warning(result):
            warnings.warn(f"{self.name}: {RESULT_NAMES[result]}", RuntimeWarning)
        elif not self.answers or (result != ze.ZE_RESULT_NOT_READY and is_error(result)):
            try:
                check(<ze.ze_result_t>result, self.c_name)
            except DriverError as error:
                if log := self.failure_log(frame, held):
                    error.args = (*error.args[:2], f"{error.args[2]}\n{log}")
                raise
        return 0

    cdef str failure_log(self, Frame* frame, list held):
        """A call that raises returns nothing, so an output that explains the failure goes in the message."""
        cdef Parameter parameter
        for parameter in self.outputs:
            if parameter.declared == "ze_module_build_log_handle_t*" and frame.cells[parameter.index].pointer:
                return take_log(<ze.ze_module_build_log_handle_t>frame.cells[parameter.index].pointer)
            if parameter.capacity:
                return self.output(frame, parameter, held, None)
        return ""

    cdef object output(self, Frame* frame, Parameter parameter, list held, Block scratch):
        cdef int i = parameter.index
        cdef Block block
        cdef size_t length = max(frame.lengths[i], 0)
        if parameter.role == OUTPUT or parameter.role == LENGTH:
            return parameter.type.load(<char*>&frame.cells[i], scratch)
        if parameter.role == RECORD:
            return held[i]
        if not length:
            return "" if parameter.is_text else b"" if parameter.is_bytes else []
        if parameter.role == ITEMS:
            block, items = held[i], None
        else:
            block, _, items = held[i]
        if parameter.link >= 0 and (<Parameter>self.parameters[parameter.link]).role == COUNT:
            length = min(length, frame.cells[parameter.link].integer)
        if parameter.is_text:
            return decode(block.data, length)
        if parameter.is_bytes:
            return block.data[:length]
        values = unpack(parameter.type, block.data, length, block)
        if items is None:
            return values
        for item, value in zip(items, values):
            parameter.type.store((<Struct>item).data, value, (<Struct>item).owner)
        return list(items[:length])


cdef bint is_warning(uint32_t result) except -1:
    return "_WARNING_" in RESULT_NAMES.get(result, "")


cdef bint is_error(uint32_t result) except -1:
    return "_ERROR_" in RESULT_NAMES.get(result, "_ERROR_")


cdef str take_log(ze.ze_module_build_log_handle_t log):
    cdef size_t size = 0
    ze.zeModuleBuildLogGetString(log, &size, NULL)
    cdef size_t capacity = size
    cdef Block text = new_block(capacity)
    if size:
        ze.zeModuleBuildLogGetString(log, &size, text.data)
    ze.zeModuleBuildLogDestroy(log)
    return decode(text.data, capacity).strip()


cdef object enter(Function function, PyObject** arguments, Py_ssize_t count, PyObject* keywords):
    """The fast path, for arguments that are all integers in range. `Function.call` handles all others."""
    cdef Frame frame
    cdef Py_ssize_t i
    cdef int overflow
    cdef uint64_t result
    if count != function.plain_count or keywords:
        return function.call(arguments, count, keywords)
    for i in range(count):
        if not PyLong_CheckExact(arguments[i]) and <PyObject*>arguments[i].ob_type != function.classes[i]:
            return function.call(arguments, count, keywords)
        frame.slots[i].integer = PyLong_AsLongLongAndOverflow(arguments[i], &overflow)
        if frame.slots[i].integer > function.highest[i]:
            return function.call(arguments, count, keywords)
    result = function.invoke(&frame)
    if result != ze.ZE_RESULT_SUCCESS and not (function.answers and result == ze.ZE_RESULT_NOT_READY):
        function.judge(&frame, <uint32_t>result, None)
    return function.result.load(<char*>&result, None) if function.answers else None


cdef int note_if_plain(Function function, given) except -1:
    cdef Parameter p
    cdef uint64_t zero = 0
    function.plain_count = -1
    if not function.has_result or [p.name for p in function.parameters] != list(given):
        return 0
    for p in function.parameters:
        if p.role != INPUT or p.link >= 0 or not isinstance(p.type, Integer):
            return 0
        cls = type(p.type.load(<char*>&zero, None))  # The parameter's type keeps it alive.
        function.classes[p.index] = <PyObject*>cls
        function.highest[p.index] = (<uint64_t>1 << (8 * p.type.size - 1)) - 1  # Signed or not.
    function.plain_count = len(function.parameters)
    return 0


def make_function(
    name: str,
    module: str,
    Type result,
    parameters: Sequence[tuple[Any, ...]],
    *,
    index: int,
    returns: str,
    answers: bool,
    quick: bool,
    given: Sequence[str],
    required: int,
) -> Callable[..., Any]:
    """A built-in function, which the interpreter calls faster than any object with __call__."""
    cdef Function function = Function.__new__(Function)
    cdef Parameter p
    function.name, function.c_name, function.index, function.result = name, name.encode(), index, result
    function.has_result = returns == "ze_result_t"
    function.answers, function.quick, function.required = answers or not function.has_result, quick, required

    everything = function.parameters = tuple([Parameter(i, *row) for i, row in enumerate(parameters)])
    # A parameter that has a length is converted after the parameter that holds the length.
    inputs = [p for p in everything if p.link < 0 and (p.role != LENGTH or p.pointed)]
    for role in (INPUT, ITEMS, RESULTS):
        inputs += [p for p in everything if p.link >= 0 and p.role == role]
    function.inputs = tuple(inputs)
    function.outputs = tuple([p for p in everything if p.returned])
    function.arrays = tuple([p for p in everything if p.role == RESULTS])
    function.scalar = all([p.role in (INPUT, OUTPUT) and not isinstance(p.type, Pointer) for p in everything])
    indices = {p.name: p.index for p in everything}
    function.positions = {key: indices[key] for key in given}
    for i, key in enumerate(given):
        function.order[i] = indices[key]
    for p in everything:
        p.optional |= p.name not in given
    note_if_plain(function, given)

    signature = ", ".join([key if i < required else f"{key}=None" for i, key in enumerate(given)])
    prototype = ", ".join([f"{p.declared} {p.name}" for p in everything])
    outputs = ", ".join(["the result"] * function.answers + [p.name for p in function.outputs]) or "None"
    function.doc = f"{name}({signature})\n--\n\n{returns} {name}({prototype})\n\nReturns {outputs}.".encode()
    function.definition.ml_name, function.definition.ml_doc = function.c_name, function.doc
    function.definition.ml_meth = <void*>enter
    function.definition.ml_flags = METH_FASTCALL | METH_KEYWORDS
    return PyCFunction_NewEx(&function.definition, function, module)
