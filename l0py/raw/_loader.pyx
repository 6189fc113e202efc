"""Queries the Level Zero loader, and turns failing results into exceptions."""

from posix.dlfcn cimport dlerror

from l0py.raw cimport capi as ze

import os

from l0py import _errors

# capi.pxd defines these in C. They are declared here because all of that file's declarations are public.
cdef extern from * nogil:
    void* l0py_open_loader() noexcept
    void* l0py_symbol(const char* name) noexcept


# zel_component_version_t, from the loader's own header rather than the specification's.
cdef struct ComponentVersion:
    char name[64]
    ze.ze_api_version_t specification
    int major
    int minor
    int patch

ctypedef ze.ze_result_t (*GetVersions)(size_t* count, ComponentVersion* versions) noexcept nogil
ctypedef ze.ze_result_t (*GetVersion)(ComponentVersion* version) noexcept nogil


cdef int raise_error(ze_result_t result, const char* function) except -1 nogil:
    with gil:
        raise _error(result, function.decode())


cdef object _error(ze_result_t result, str function):
    from l0py.raw._generated.results import RESULT_NAMES

    code = <unsigned int>result
    description = f"{RESULT_NAMES.get(code, 'an unknown result')} ({code:#x})"
    kind = _errors.DriverError
    if result in (ze.ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY, ze.ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY):
        kind = _errors.OutOfMemoryError
    elif result in (ze.ZE_RESULT_ERROR_DEVICE_LOST, ze.ZE_RESULT_ERROR_DEVICE_REQUIRES_RESET):
        kind = _errors.DeviceLostError
        description += ". The device hung, was reset or was removed; only a new process can use it again"
    elif result in (ze.ZE_RESULT_ERROR_UNSUPPORTED_FEATURE, ze.ZE_RESULT_ERROR_UNSUPPORTED_VERSION):
        kind = _errors.UnsupportedCallError
        if function.startswith("ze") and function.isalnum() and not has_function(function.encode()):
            description += ". The installed libze_loader.so.1 lacks this function; a newer one is needed"
    elif result == ze.ZE_RESULT_ERROR_UNINITIALIZED and (reason := load_error()):
        description += f". The Level Zero loader (package libze1) can't be opened: {reason}"
    return kind(function, _errors.ResultCode(code, RESULT_NAMES.get(code, f"{code:#x}")), description)


cdef bint has_function(const char* name) noexcept nogil:
    return l0py_symbol(name) != NULL


cdef object load_error():
    """Opens the loader. Returns None, or the reason why it can't be opened."""
    return None if l0py_open_loader() else os.fsdecode(dlerror())


def loader_version() -> str | None:
    """The loader's own version, such as "1.32.0". None without a loader, or if it doesn't say."""
    cdef ComponentVersion versions[16]
    cdef size_t count = 0
    cdef GetVersion get_one = <GetVersion>l0py_symbol("zelGetLoaderVersion")
    cdef GetVersions get_all = <GetVersions>l0py_symbol("zelLoaderGetVersions")
    # Only the newer call works before zeInit.
    if get_one and get_one(versions) == ZE_RESULT_SUCCESS:
        count = 1
    elif not get_all or get_all(&count, NULL) or count > 16 or get_all(&count, versions):
        return None
    for i in range(count):
        if <bytes>versions[i].name == b"loader":
            return f"{versions[i].major}.{versions[i].minor}.{versions[i].patch}"
    return None
