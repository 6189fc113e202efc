"""C structs as Python objects, and the memory that keeps alive whatever they point to."""

cimport cython
from cpython.buffer cimport PyBUF_WRITE, PyBuffer_FillInfo
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.memoryview cimport PyMemoryView_FromMemory
from libc.string cimport memcmp, memcpy, memmove

import reprlib
from typing import TYPE_CHECKING

from l0py._errors import ArgumentError

if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any, ClassVar, Generic, Self, TypeVar, overload

    _Gives = TypeVar("_Gives")
    _Takes = TypeVar("_Takes")

REFUSALS: tuple[type[Exception], ...] = (TypeError, ValueError, OverflowError, BufferError)


cdef object refusal(str subject, object reason):
    return ArgumentError(f"{subject}: {reason}")


@cython.final
cdef class Block:
    """Zeroed C memory, together with the Python objects that the pointers stored in it point into.

    A block that stands for someone else's memory has no `data`, and only keeps objects.

    Invariant: a pointer and its entry in `kept` change together, under the block's critical section. So
    without the GIL too, no thread reads a pointer whose target another thread has just released.
    """

    def __dealloc__(self):
        PyMem_Free(self.data)

    cdef int set_pointer(self, char* at, size_t target, object value, object memory) except -1:
        """Store `target` at `at`. Reading it back gives `value`, and `memory` is kept alive meanwhile."""
        entry = (target, value, memory) if target or memory is not None or value is not None else None
        with cython.critical_section(self):
            if self.kept is None and entry is not None:
                self.kept = {}
            (<size_t*>at)[0] = target
            if self.kept is not None:
                self.kept[<size_t>at] = entry
        return 0

    cdef tuple get_pointer(self, char* at, char** target):
        """Read the pointer at `at` into `target`, and return its entry or None."""
        with cython.critical_section(self):
            target[0] = (<char**>at)[0]
            return self.entry_at(at)

    cdef object memory_behind(self, char* at):
        """What is kept alive for the pointer at `at`, or None."""
        cdef char* target
        entry = self.get_pointer(at, &target)
        return None if entry is None else entry[2]

    cdef int copy_from(self, char* at, Block source, char* start, size_t size) except -1:
        """Copy bytes from another block, and keep alive what the pointers among them point into."""
        cdef size_t offset
        cdef dict entries = {}
        with cython.critical_section(self, source):
            for offset in range(0, size if source.kept else 0, sizeof(void*)):
                if (entry := source.entry_at(start + offset)) is not None:
                    entries[<size_t>at + offset] = entry
            memmove(at, start, size)
            if entries and self.kept is None:
                self.kept = {}
            for address, entry in entries.items():
                self.kept[address] = entry
        return 0

    cdef tuple entry_at(self, char* at):
        """The (target, value, memory) that `set_pointer` noted, unless a driver has changed the pointer."""
        entry = self.kept.get(<size_t>at) if self.kept else None
        return entry if entry is not None and entry[0] == (<size_t*>at)[0] else None


cdef Block new_block(size_t size):
    cdef Block block = Block.__new__(Block)
    block.data = <char*>PyMem_Calloc(size, 1)
    if not block.data:
        raise MemoryError(f"can't allocate {size} bytes")
    return block


cdef class Type:
    """Converts between Python objects and one C type. `owner` is the block that `at` lies in."""

    cdef void prepare(self, char* at) noexcept:
        """Give zeroed memory the defaults of a new value, such as a struct's `stype`."""

    cdef object load(self, char* at, Block owner):
        raise NotImplementedError

    cdef int store(self, char* at, object value, Block owner) except -1:
        """Convert and store a value, or raise one of REFUSALS. The caller adds the variable's name."""
        raise NotImplementedError

    cdef Py_ssize_t length(self, char* at, Block owner) except -2:
        """How many elements the stored pointer points to, or -1 if that is not known."""
        return -1


class Handle(int):
    """The base of every handle type. A handle is an int, and false when it is null."""

    __slots__ = ()
    __module__ = "l0py.raw.ze"

    def __repr__(self):
        return f"{type(self).__name__}({self:#x})"


cdef class Member:
    """An attribute of a struct's class, with the `offset` and `size` that it has in C."""

    cdef Type type
    cdef readonly size_t offset
    """The bytes from the start of the struct, as C's `offsetof` gives them."""
    cdef str name
    cdef Member length

    if False:  # For the stub only.
        __orig_bases__ = (Generic[_Gives, _Takes],)

        @overload
        def __get__(self, instance: None, owner: type | None = None, /) -> Self: ...

        @overload
        def __get__(self, instance: Struct, owner: type | None = None, /) -> _Gives: ...

    @property
    def size(self) -> int:
        """The size in bytes, as C's `sizeof` gives it."""
        return self.type.size

    def __get__(self, Struct instance, cls):
        return self if instance is None else self.type.load(self.address(instance), instance.owner)

    def __set__(self, Struct instance not None, value: _Takes) -> None:
        cdef char* at = self.address(instance)
        try:
            self.type.store(at, value, instance.owner)
        except REFUSALS as reason:
            raise refusal(f"{type(instance).__name__}.{self.name}", reason) from None
        if self.length is not None and (length := self.type.length(at, instance.owner)) >= 0:
            self.length.__set__(instance, length)

    cdef char* address(self, Struct instance) except NULL:
        if not instance.data:
            raise ArgumentError(f"this {type(instance).__name__} was made without calling its class")
        return instance.data + self.offset


def _members_repr(instance):
    values = [(name, getattr(instance, name)) for name in (<Record>type(instance)._record).members]
    shown = [f"{name}={getattr(value, '_name_', None) or _brief(value)}" for name, value in values]
    return f"{type(instance).__name__}({', '.join(shown)})"


def _brief(value):
    return "0" if hasattr(value, "_name_") and not value else repr(value)


_members_repr = reprlib.recursive_repr()(_members_repr)


cdef class Struct:
    """The base of every struct and union. Members are attributes, and bytes(struct) is its C memory."""

    if False:  # For the stub only.
        __hash__: ClassVar[None]  # type: ignore[assignment]

    def __init__(self, *values: Any, **members: Any) -> None:
        cdef Record record = type(self)._record
        cdef Member member
        name = type(self).__name__
        if not self.data:
            record.attach(self)
        if len(values) > len(record.positional):
            raise ArgumentError(f"{name}({', '.join(record.positional)}) got {len(values)} values")
        given = dict(zip(record.positional, values))
        lengths = {}
        for key, value in [*given.items(), *members.items()]:
            if key not in record.members:
                raise ArgumentError(f"{name} has no member {key!r}. It has: {', '.join(record.members)}.")
            if key in given and key in members:
                raise ArgumentError(f"{name} got {key} twice")
            member = record.members[key]
            member.__set__(self, value)
            length = member.type.length(self.data + member.offset, self.owner)
            if member.length is not None and length >= 0:
                first, expected = lengths.setdefault(member.length, (key, length))
                if length != expected:
                    raise ArgumentError(f"{name}: {key} has {length} items, but {first} has {expected}")
        # A length that the caller passed overrides one taken from an array, whichever came first.
        for member in lengths:
            if member.name in given or member.name in members:
                member.__set__(self, (given | members)[member.name])

    @classmethod
    def from_address(cls, address: int) -> Self:
        """View a struct in memory that something else owns. The view doesn't keep that memory alive."""
        cdef size_t at = _address(address)
        return (<Record?>cls._record).load(<char*>at, Block.__new__(Block))

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.data, self.size, False, flags)

    def __eq__(self, other):
        if type(other) is not type(self):
            return NotImplemented
        return self.size == (<Struct>other).size and not memcmp(self.data, (<Struct>other).data, self.size)

    def __copy__(self) -> Self:
        cdef Record record = type(self)._record
        cdef Struct copy = record.create()
        record.store(copy.data, self, copy.owner)
        return copy

    def __repr__(self):
        return _members_repr(self)


cdef class Record(Type):
    """The type of a struct or union. It computes the members' offsets and creates the Python class."""

    def __init__(
        self,
        str name,
        str module,
        bint overlaid,
        stype: int | None,
        members: Sequence[tuple[str, Type, str | None]],
    ) -> None:
        cdef Member member
        cdef Type kind
        self.members = {}
        self.alignment = 1
        for key, kind, _ in members:
            self.members[key] = member = Member.__new__(Member)
            member.name, member.type = key, kind
            member.offset = 0 if overlaid else _round_up(self.size, kind.alignment)
            self.size = max(self.size, member.offset + kind.size)
            self.alignment = max(self.alignment, kind.alignment)
        self.size = _round_up(self.size, self.alignment)
        self.positional = tuple([key for key in self.members if key not in ("stype", "pNext")])

        self.blank = new_block(self.size)
        for key, kind, length in members:
            member = self.members[key]
            member.length = self.members.get(length)
            kind.prepare(self.blank.data + member.offset)
        if stype is not None:
            (<Member>self.members["stype"]).type.store(self.blank.data, stype, self.blank)
        namespace = {"__slots__": (), "__module__": module, "_record": self, **self.members}
        self.cls = type(name, (Struct,), namespace)

    @property
    def python_type(self) -> type[Struct]:
        return self.cls

    cdef int attach(self, Struct instance) except -1:
        instance.owner = new_block(self.size)
        instance.data, instance.size = instance.owner.data, self.size
        self.prepare(instance.data)
        return 0

    cdef Struct create(self):
        cdef Struct instance = Struct.__new__(self.cls)
        self.attach(instance)
        return instance

    cdef Struct expect(self, object value):
        if not isinstance(value, self.cls) or not (<Struct>value).data:
            raise TypeError(f"expected a {self.cls.__name__}, got {type(value).__name__}")
        return <Struct>value

    cdef void prepare(self, char* at) noexcept:
        memcpy(at, self.blank.data, self.size)

    cdef object load(self, char* at, Block owner):
        cdef Struct view = Struct.__new__(self.cls)
        view.data, view.size, view.owner = at, self.size, owner
        return view

    cdef int store(self, char* at, object value, Block owner) except -1:
        cdef Struct source = self.expect(value)
        if owner is None:  # A function takes it by value, and such structs hold no pointers.
            memmove(at, source.data, self.size)
            return 0
        return owner.copy_from(at, source.owner, source.data, self.size)


cdef size_t _round_up(size_t size, size_t alignment):
    return (size + alignment - 1) // alignment * alignment


cdef size_t _address(object address) except 0:
    if not hasattr(address, "__index__") or not 0 < address < 2**64:
        raise ArgumentError(f"expected an address other than 0, got {address!r}")
    return address.__index__()


def memory_at(address: int, nbytes: int) -> memoryview:
    """Return a writable memoryview of host or shared memory. It doesn't keep that memory allocated."""
    if nbytes < 0:
        raise ArgumentError(f"nbytes can't be negative, got {nbytes}")
    return PyMemoryView_FromMemory(<char*>_address(address), nbytes, PyBUF_WRITE)
