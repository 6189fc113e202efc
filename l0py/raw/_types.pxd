from l0py.raw._struct cimport Block, Record, Type


cdef class Pointer(Type):
    cdef int point(self, char* at, object value, Block owner) except -1
    cdef object follow(self, char* target, object memory)


cdef class Address(Pointer):
    cdef bint writable


cdef class Value(Address):
    pass


cdef class Reference(Pointer):
    cdef Record record


cdef Block pack(Type element, tuple items)
cdef list unpack(Type element, char* at, size_t count, Block owner)
cdef tuple as_items(object value)
cdef str decode(const char* text, size_t capacity)
cdef bint is_number(object value) noexcept
cdef int encode_number(char* at, size_t size, object value) except -1
cdef bint callbacks_exist() noexcept
