# Helpers for calling the driver: setting up descriptors, checking results and casting handles.

from l0py.backends cimport _process as process
from l0py.backends._interface cimport NativeContext
from l0py.raw cimport capi as ze
from l0py.raw._loader cimport check

cdef extern from *:
    """
    #include <string.h>
    #define L0PY_DESCRIBE(desc, type) (memset(&(desc), 0, sizeof(desc)), (desc).stype = (type))
    """
    # describe(desc, stype) zeroes a descriptor and sets its type.
    void describe "L0PY_DESCRIBE" (...) noexcept nogil


cdef inline bint means_lost(ze.ze_result_t result) noexcept nogil:
    return result in (ze.ZE_RESULT_ERROR_DEVICE_LOST, ze.ZE_RESULT_ERROR_DEVICE_REQUIRES_RESET)


cdef inline int ok(NativeContext context, ze.ze_result_t result, const char* function) except -1:
    if result == ze.ZE_RESULT_SUCCESS:
        return 0
    if means_lost(result):
        context.lost = process.exit_may_block = True
    return check(result, function)


cdef inline bint ready(NativeContext context, ze.ze_result_t result, const char* function) except -1:
    return result != ze.ZE_RESULT_NOT_READY and ok(context, result, function) == 0


cdef inline ze.ze_context_handle_t context_handle(NativeContext context) noexcept nogil:
    return <ze.ze_context_handle_t>context.handle


cdef inline ze.ze_device_handle_t device_handle(object device) except? NULL:
    return <ze.ze_device_handle_t><size_t>device.handle
