"""capi.pxd and _loader.pxd, used from an extension outside the package."""

import re
import subprocess

import pytest
from support import run_child

CLIENT = """
from libc.stdint cimport uint32_t

from l0py.raw cimport capi as ze
from l0py.raw._loader cimport has_function, load_error
from l0py.raw.errors cimport check

def fail(unsigned result):
    check(<ze.ze_result_t>result, "zeInit")

def has(bytes name):
    return has_function(name)

def error():
    return load_error()

def results():
    cdef uint32_t count = 0
    return (
        ze.zeInit(0),
        ze.zeDriverGet(&count, NULL),
        <size_t>ze.zerGetDefaultContext(),
        ze.zerTranslateDeviceHandleToIdentifier(NULL),
    )

def device_name():
    cdef uint32_t count = 1
    cdef ze.ze_driver_handle_t driver
    cdef ze.ze_device_handle_t device
    cdef ze.ze_device_properties_t properties
    properties.stype = ze.ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES
    properties.pNext = NULL
    with nogil:
        check(ze.zeInit(0), "zeInit")
        check(ze.zeDriverGet(&count, &driver), "zeDriverGet")
        check(ze.zeDeviceGet(driver, &count, &device), "zeDeviceGet")
        check(ze.zeDeviceGetProperties(device, &properties), "zeDeviceGetProperties")
    return properties.name.decode()
"""
UNINITIALIZED, UNSUPPORTED_FEATURE = 0x78000001, 0x78000003


@pytest.fixture(scope="module")
def client(build_extension):
    return {"PYTHONPATH": str(build_extension("client", CLIENT, "-Wall", "-Werror"))}


@pytest.mark.stack("cpu-driver", "hardware", "intel:bmg-g21", "intel-2022:tgllp")
def test_another_extension_reaches_the_driver_and_opens_the_loader_only_then(client):
    code = """
        import client
        from l0py.raw._loader import loader_version
        assert "libze_loader" not in open("/proc/self/maps").read()
        assert client.device_name() and client.error() is None
        assert client.has(b"zeInit") and not client.has(b"zeNothing")
        print(loader_version())
    """
    assert re.fullmatch(r"1\.\d+\.\d+\n", run_child(code, client).stdout)


@pytest.mark.stack("opencl")
def test_without_a_loader_calls_fail_as_uninitialized_and_say_why(client, tmp_path):
    (tmp_path / "libze_loader.so.1").write_text("not a library")
    code = f"""
        import client, pytest
        from l0py._errors import DriverError
        from l0py.raw._loader import loader_version
        assert client.results() == ({UNINITIALIZED}, {UNINITIALIZED}, 0, 2**32 - 1)
        assert "libze_loader.so.1" in client.error() and not client.has(b"zeInit")
        assert loader_version() is None
        with pytest.raises(DriverError, match="UNINITIALIZED.*can't be opened"):
            client.device_name()
    """
    run_child(code, {**client, "LD_LIBRARY_PATH": tmp_path})


@pytest.mark.stack("opencl")
def test_function_that_an_old_loader_lacks_fails_only_when_called(client, tmp_path):
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libze_loader.so.1"]
    subprocess.run(command, input=b"int zeInit(int flags) { return 0; }", check=True)
    code = f"""
        import client, pytest
        from l0py._errors import UnsupportedError
        assert client.results() == (0, {UNSUPPORTED_FEATURE}, 0, 2**32 - 1)
        with pytest.raises(UnsupportedError, match="zeDriverGet.*lacks this function"):
            client.device_name()
    """
    run_child(code, {**client, "LD_LIBRARY_PATH": tmp_path})


def test_each_failing_result_raises_its_own_exception_with_its_c_name(client):
    code = """
        import client, pytest
        from l0py import _errors
        client.fail(0)
        for result, kind, name in [
            (0x70000001, _errors.DeviceLostError, "ZE_RESULT_ERROR_DEVICE_LOST"),
            (0x70000002, _errors.OutOfMemoryError, "ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY"),
            (0x70000003, _errors.OutOfMemoryError, "ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY"),
            (0x78000003, _errors.UnsupportedCallError, "ZE_RESULT_ERROR_UNSUPPORTED_FEATURE"),
            (0x78000004, _errors.DriverError, "ZE_RESULT_ERROR_INVALID_ARGUMENT"),
            (0xF0000000, _errors.DriverError, "unknown result"),
        ]:
            with pytest.raises(kind, match=f"zeInit failed: .*{name}") as caught:
                client.fail(result)
            assert (caught.type, caught.value.function, caught.value.result) == (kind, "zeInit", result)
    """
    run_child(code, client)
