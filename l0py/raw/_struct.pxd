cimport cython


@cython.final
cdef class Block:
    cdef char* data
    cdef dict kept

    cdef int set_pointer(self, char* at, size_t target, object value, object memory) except -1
    cdef tuple get_pointer(self, char* at, char** target)
    cdef object memory_behind(self, char* at)
    cdef int copy_from(self, char* at, Block source, char* start, size_t size) except -1
    cdef tuple entry_at(self, char* at)

cdef Block new_block(size_t size)


cdef class Type:
    cdef readonly size_t size
    cdef readonly size_t alignment

    cdef void prepare(self, char* at) noexcept
    cdef object load(self, char* at, Block owner)
    cdef int store(self, char* at, object value, Block owner) except -1
    cdef Py_ssize_t length(self, char* at, Block owner) except -2


cdef class Struct:
    cdef char* data
    cdef size_t size
    cdef Block owner


cdef class Record(Type):
    cdef type cls
    cdef Block blank
    cdef dict members
    cdef tuple positional

    cdef int attach(self, Struct instance) except -1
    cdef Struct create(self)
    cdef Struct expect(self, object value)


cdef object refusal(str subject, object reason)
