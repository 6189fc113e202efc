"""Conversions for every C type other than a struct. They assume a little-endian host with 64-bit pointers."""

from cpython.buffer cimport PyObject_CheckBuffer
from cpython.memoryview cimport PyMemoryView_GET_BUFFER
from cpython.number cimport PyNumber_Index
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset, strlen

from l0py.raw._struct cimport Record, Struct, new_block

import os
from enum import IntFlag

from l0py.raw._struct import Handle

cdef extern from "<string.h>" nogil:
    size_t strnlen(const char* text, size_t capacity)


cdef inline uint64_t read_bits(char* at, size_t size) noexcept:
    if size >= 4:
        return (<uint64_t*>at)[0] if size == 8 else (<uint32_t*>at)[0]
    return (<uint16_t*>at)[0] if size == 2 else (<uint8_t*>at)[0]


cdef str decode(const char* text, size_t capacity):
    return text[:strnlen(text, capacity)].decode("utf-8", "replace")


cdef bytes encode(object text):
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise ValueError("a C string can't hold a null character")
    return encoded


cdef tuple as_items(object value):
    if isinstance(value, (str, int)) or not hasattr(value, "__iter__"):
        raise TypeError(f"expected a sequence, got {type(value).__name__}")
    return tuple(value)


cdef Block pack(Type element, tuple items):
    cdef Block block = new_block(len(items) * element.size)
    cdef size_t i
    for i in range(<size_t>len(items)):
        element.store(block.data + i * element.size, items[i], block)
    return block


cdef list unpack(Type element, char* at, size_t count, Block owner):
    return [element.load(at + i * element.size, owner) for i in range(count)]


cdef class Integer(Type):
    cdef bint is_signed

    def __init__(self, size_t size, bint is_signed=False) -> None:
        self.size = self.alignment = size
        self.is_signed = is_signed

    cdef object load(self, char* at, Block owner):
        cdef uint64_t bits = read_bits(at, self.size)
        cdef int spare = 64 - 8 * self.size
        if self.is_signed:
            return <int64_t>(bits << spare) >> spare
        return bits

    cdef int store(self, char* at, object value, Block owner) except -1:
        cdef uint64_t bits = 0
        cdef int spare = 64 - 8 * self.size
        cdef bint fits
        number = value if isinstance(value, int) else PyNumber_Index(value)
        try:
            if self.is_signed:
                bits = <uint64_t><int64_t>number
                fits = <int64_t>(bits << spare) >> spare == <int64_t>bits
            else:
                bits = <uint64_t>number
                fits = bits << spare >> spare == bits
        except OverflowError:
            fits = False
        if not fits:
            span = 1 << <object>(8 * self.size)
            low = -span // 2 if self.is_signed else 0
            raise OverflowError(f"expected {low} to {low + span - 1}, got {number}")
        memcpy(at, &bits, self.size)
        return 0


cdef class Enumeration(Integer):
    cdef object flags
    cdef dict members

    def __init__(self, size_t size, cls: type[int]) -> None:
        super().__init__(size)
        self.flags = cls if issubclass(cls, IntFlag) else None
        self.members = {False: False, True: True} if cls is bool else {member.value: member for member in cls}

    cdef object load(self, char* at, Block owner):
        number = read_bits(at, self.size)
        # A newer driver can give a value that these headers don't name.
        return self.members.get(number, number) if self.flags is None else self.flags(number)


cdef class Real(Type):
    def __init__(self, size_t size) -> None:
        self.size = self.alignment = size

    cdef object load(self, char* at, Block owner):
        return (<double*>at)[0] if self.size == 8 else (<float*>at)[0]

    cdef int store(self, char* at, object value, Block owner) except -1:
        return store_real(at, self.size, value)


cdef int store_real(char* at, size_t size, double value) noexcept:
    if size == 8:
        (<double*>at)[0] = value
    else:
        (<float*>at)[0] = value
    return 0


cdef class HandleType(Integer):
    cdef type cls

    def __init__(self, type cls: type[Handle]) -> None:
        super().__init__(sizeof(void*))
        self.cls = cls

    cdef object load(self, char* at, Block owner):
        return self.cls((<uint64_t*>at)[0])

    cdef int store(self, char* at, object value, Block owner) except -1:
        if type(value) is self.cls or type(value) is int:
            (<uint64_t*>at)[0] = value
            return 0
        if value is not None and (isinstance(value, Handle) or not hasattr(value, "__index__")):
            raise TypeError(f"expected a {self.cls.__name__} or an int, got {type(value).__name__}")
        return Integer.store(self, at, 0 if value is None else value, owner)


cdef class Array(Type):
    cdef Type element
    cdef size_t count

    def __init__(self, Type element, size_t count) -> None:
        self.element, self.count = element, count
        self.size, self.alignment = count * element.size, element.alignment

    cdef void prepare(self, char* at) noexcept:
        cdef size_t i
        for i in range(self.count):
            self.element.prepare(at + i * self.element.size)

    cdef object load(self, char* at, Block owner):
        # A tuple, because a list would accept an assignment to an item without changing the struct.
        return tuple(unpack(self.element, at, self.count, owner))

    cdef int store(self, char* at, object value, Block owner) except -1:
        cdef tuple items = as_items(value)
        cdef size_t used = len(items)
        if used > self.count:
            raise ValueError(f"holds {self.count} items, got {used}")
        # The items can be views of this array, so they are copied first. No array holds pointers to keep.
        cdef Block packed = pack(self.element, items)
        memset(at, 0, self.size)
        self.prepare(at)
        memcpy(at, packed.data, used * self.element.size)
        return 0


cdef class Characters(Type):
    """An array of bytes inside a struct, which is a string if `text` is set."""

    cdef bint text

    def __init__(self, size_t size, bint text) -> None:
        self.size, self.alignment, self.text = size, 1, text

    cdef object load(self, char* at, Block owner):
        return decode(at, self.size) if self.text else at[:self.size]

    cdef int store(self, char* at, object value, Block owner) except -1:
        cdef bytes data = encode(value) if self.text else memoryview(value).tobytes()
        if <size_t>len(data) + self.text > self.size:
            raise ValueError(f"holds {self.size - self.text} bytes, got {len(data)}")
        memset(at, 0, self.size)
        memcpy(at, <char*>data, len(data))
        return 0


cdef class Argument(Type):
    """A pointer to an argument of a traced call. Reading and assigning go through to the argument."""

    cdef Type target

    def __init__(self, Type target) -> None:
        self.size = self.alignment = sizeof(void*)
        self.target = target

    cdef object load(self, char* at, Block owner):
        return self.target.load((<char**>at)[0], owner) if (<char**>at)[0] else None

    cdef int store(self, char* at, object value, Block owner) except -1:
        if not (<char**>at)[0]:
            raise ValueError("can be assigned only inside a tracing callback")
        return self.target.store((<char**>at)[0], value, owner)


cdef class Pointer(Type):
    """Every pointer accepts None or an address. A subclass converts other values, and reads them back."""

    def __cinit__(self):
        self.size = self.alignment = sizeof(void*)

    cdef object load(self, char* at, Block owner):
        cdef char* target
        entry = owner.get_pointer(at, &target)
        if entry is not None and entry[1] is not None:
            return entry[1]
        return self.follow(target, entry[2] if entry is not None else None)

    cdef int store(self, char* at, object value, Block owner) except -1:
        if value is not None and not isinstance(value, int):
            return self.point(at, value, owner)
        return owner.set_pointer(at, <uint64_t>(value or 0), value or None, None)

    cdef int point(self, char* at, object value, Block owner) except -1:
        raise NotImplementedError

    cdef object follow(self, char* target, object memory):
        return <size_t>target


cdef class Address(Pointer):
    """A pointer to untyped memory, given as an address or as a bytes-like object."""

    def __init__(self, bint writable) -> None:
        self.writable = writable

    cdef int point(self, char* at, object value, Block owner) except -1:
        view = memoryview(value) if PyObject_CheckBuffer(value) else None
        # A NumPy integer has a buffer too, but it stands for an address.
        if view is None or (view.ndim == 0 and view.readonly):
            if not hasattr(value, "__index__"):
                raise TypeError(f"expected an address or a bytes-like object, got {type(value).__name__}")
            return self.store(at, PyNumber_Index(value), owner)
        if self.writable and view.readonly:
            raise ValueError("expected writable memory, got a read-only object")
        return hold_view(at, view, owner)

    cdef Py_ssize_t length(self, char* at, Block owner) except -2:
        view = owner.memory_behind(at)
        return -1 if view is None else view.nbytes


cdef int hold_view(char* at, object view, Block owner) except -1:
    if not view.contiguous:
        raise ValueError("expected contiguous memory, got a strided view")
    return owner.set_pointer(at, <size_t>PyMemoryView_GET_BUFFER(view).buf, None, view)


cdef class Value(Address):
    """The bytes of a kernel argument, a constant or a pattern. A number is the value, not its address."""

    cdef int store(self, char* at, object value, Block owner) except -1:
        cdef char bits[8]
        if value is None:
            return Pointer.store(self, at, None, owner)
        if is_number(value):
            if isinstance(value, float):
                raise TypeError("the width of this float is not known; pass a NumPy scalar or bytes")
            # The driver reads as many of the low bytes as it needs.
            encode_number(bits, 8, value)
            value = bits[:8]
        return hold_view(at, memoryview(value), owner)


cdef bint is_number(object value) noexcept:
    """Whether it is a Python number, which unlike a NumPy scalar has no width."""
    return isinstance(value, int) or type(value) is float


cdef tuple UNSIGNED = tuple([Integer(size) for size in range(9)])
cdef tuple SIGNED = tuple([Integer(size, True) for size in range(9)])


cdef int encode_number(char* at, size_t size, object value) except -1:
    if size not in (1, 2, 4, 8) or (size < 4 and isinstance(value, float)):
        raise TypeError(f"this number can't stand for {size} bytes; pass a NumPy value or bytes")
    if isinstance(value, float):
        return store_real(at, size, value)
    return (<Type>(SIGNED if value < 0 else UNSIGNED)[size]).store(at, value, None)


cdef class Text(Pointer):
    cdef int point(self, char* at, object value, Block owner) except -1:
        cdef bytes encoded = encode(value)
        return owner.set_pointer(at, <size_t><char*>encoded, None, encoded)

    cdef object follow(self, char* target, object memory):
        return decode(target, strlen(target)) if target else None


cdef class Reference(Pointer):
    """A pointer to one struct. With no record it is a link of a pNext chain, and accepts any struct."""

    def __init__(self, Record record: Record | None) -> None:
        self.record = record

    cdef int point(self, char* at, object value, Block owner) except -1:
        if self.record is not None:
            self.record.expect(value)
        elif not isinstance(value, Struct):
            raise TypeError(f"expected a struct, an address or None, got {type(value).__name__}")
        return owner.set_pointer(at, <size_t>(<Struct>value).data, value, None)

    cdef object follow(self, char* target, object memory):
        if not target:
            return None
        return <size_t>target if self.record is None else self.record.load(target, Block.__new__(Block))


cdef class Sequence(Pointer):
    """A pointer to a copy of the items. Reading it shows what a driver wrote there."""

    cdef Type element

    def __init__(self, Type element) -> None:
        self.element = element

    cdef int point(self, char* at, object value, Block owner) except -1:
        cdef tuple items = as_items(value)
        cdef Block block = pack(self.element, items)
        return owner.set_pointer(at, <size_t>block.data, None, (block, len(items)))

    cdef object follow(self, char* target, object memory):
        if memory is None:
            return <size_t>target if target else None
        return tuple(unpack(self.element, target, memory[1], memory[0]))

    cdef Py_ssize_t length(self, char* at, Block owner) except -2:
        memory = owner.memory_behind(at)
        return -1 if memory is None else memory[1]


# The C functions made from Python callables. None is ever freed, since a driver may call it at any time.
cdef dict trampolines = {}


cdef bint callbacks_exist() noexcept:
    return len(trampolines) != 0


cdef class Callback(Pointer):
    """A C function pointer, made from a Python callable. Each parameter fits an integer register."""

    cdef tuple parameters

    def __init__(self, tuple parameters: tuple[Type, ...]) -> None:
        self.parameters = parameters

    cdef int point(self, char* at, object value, Block owner) except -1:
        import ctypes

        if not callable(value):
            raise TypeError(f"expected a callable or the address of a C function, got {type(value).__name__}")
        if (self, value) not in trampolines:
            prototype = ctypes.CFUNCTYPE(None, *[ctypes.c_uint64] * len(self.parameters))
            # A driver may already have another thread's trampoline, so that one must not be replaced.
            trampolines.setdefault((self, value), prototype(_Invoker(value, self.parameters)))
        return owner.set_pointer(at, ctypes.cast(trampolines[self, value], ctypes.c_void_p).value, None, None)


cdef class _Invoker:
    cdef object function
    cdef tuple parameters

    def __init__(self, function, tuple parameters):
        self.function, self.parameters = function, parameters

    def __call__(self, *registers):
        cdef uint64_t bits
        cdef Type parameter
        cdef Block owner = Block.__new__(Block)
        arguments = []
        for parameter, bits in zip(self.parameters, registers):
            arguments.append(parameter.load(<char*>&bits, owner))
        self.function(*arguments)

    def __repr__(self):
        return repr(self.function)
