from l0py.raw.capi cimport ZE_RESULT_SUCCESS, ze_result_t


cdef int raise_error(ze_result_t result, const char* function) except -1 nogil
cdef bint has_function(const char* name) noexcept nogil
cdef object load_error()


cdef inline int check(ze_result_t result, const char* function) except -1 nogil:
    return 0 if result == ZE_RESULT_SUCCESS else raise_error(result, function)
