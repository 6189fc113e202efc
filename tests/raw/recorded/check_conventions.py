"""The conventions of docs/raw.md, and the functions whose annotations don't describe them."""

import ctypes
import struct
import sys
import threading

import numpy as np
import pytest
from raw.recording_driver import read_integer, write

from l0py._errors import ArgumentError, DeviceLostError, DriverError, UnsupportedError
from l0py.raw import ze, zes, zet


def test_failing_result_raises_with_the_function_and_the_code(recorder):
    recorder.handlers["zeDeviceGet"] = lambda *_: ze.ZE_RESULT_ERROR_DEVICE_LOST
    with pytest.raises(DeviceLostError) as caught:
        ze.zeDeviceGet(1)
    assert (caught.value.function, caught.value.result) == ("zeDeviceGet", ze.ZE_RESULT_ERROR_DEVICE_LOST)
    assert recorder.calls == ["zeDeviceGet"]


def test_not_ready_is_returned_by_queries_and_waits_and_raised_by_the_rest(recorder):
    for name in (
        "zeEventQueryStatus",
        "zeFenceHostSynchronize",
        "zeEventQueryKernelTimestamp",
        "zeEventHostReset",
    ):
        recorder.handlers[name] = lambda *_: ze.ZE_RESULT_NOT_READY
    assert ze.zeEventQueryStatus(1) is ze.ZE_RESULT_NOT_READY
    assert ze.zeFenceHostSynchronize(1, 0) is ze.ZE_RESULT_NOT_READY
    assert ze.zeEventQueryKernelTimestamp(1)[0] is ze.ZE_RESULT_NOT_READY
    assert ze.zeCommandQueueSynchronize(1, 0) is ze.ZE_RESULT_SUCCESS
    with pytest.raises(DriverError, match="NOT_READY"):
        ze.zeEventHostReset(1)
    recorder.handlers["zeEventQueryStatus"] = lambda *_: ze.ZE_RESULT_ERROR_UNSUPPORTED_FEATURE
    with pytest.raises(UnsupportedError):
        ze.zeEventQueryStatus(1)


def test_warning_result_warns_and_keeps_the_data(recorder):
    @recorder.handles
    def zetMetricStreamerReadData(streamer, reports, size, data):
        assert size.target == 100
        size.target = 3
        data.write(b"abc")
        return ze.ZE_RESULT_WARNING_DROPPED_DATA

    with pytest.warns(RuntimeWarning, match="DROPPED_DATA"):
        assert zet.zetMetricStreamerReadData(1, 10, 100) == b"abc"
    assert len(recorder.calls) == 1


def test_failed_build_raises_with_its_log_and_destroys_it(recorder):
    @recorder.handles
    def zeModuleCreate(context, device, desc, module, log):
        log.target = 77
        return ze.ZE_RESULT_ERROR_MODULE_BUILD_FAILURE

    @recorder.handles
    def zeModuleBuildLogGetString(log, size, text):
        assert log.value == 77
        size.target = 11
        if text.value:
            text.write(b"undefined \0")

    with pytest.raises(DriverError, match=r"BUILD_FAILURE.*\nundefined$"):
        ze.zeModuleCreate(1, 2, ze.ze_module_desc_t())
    assert recorder.calls[-1] == "zeModuleBuildLogDestroy"


def test_adding_a_metric_happens_once_and_a_failure_carries_its_text(recorder):
    @recorder.handles
    def zetMetricGroupAddMetricExp(group, metric, size, text):
        text.write(b"no room\0")
        return ze.ZE_RESULT_ERROR_INVALID_ARGUMENT

    with pytest.raises(DriverError, match="no room"):
        zet.zetMetricGroupAddMetricExp(1, 2)
    assert len(recorder.calls) == 1


@pytest.mark.parametrize(("first", "second", "expected"), [(0, 0, 0), (4, 2, 2), (2, 9, 2)])
def test_list_has_what_the_driver_wrote_even_if_the_count_changes(recorder, first, second, expected):
    @recorder.handles
    def zeDeviceGet(driver, count, devices):
        count.target = second if devices.value else first

    devices = ze.zeDeviceGet(1)
    assert [type(device) for device in devices] == [ze.ze_device_handle_t] * expected
    assert len(recorder.calls) == (2 if first else 1)


def test_driver_fills_the_chains_of_structs_that_the_caller_gives(recorder):
    @recorder.handles
    def zeDeviceGetMemoryProperties(device, count, properties):
        assert count.target == 2
        for i in range(2):
            at = properties.value + i * properties.target_size
            ze.ze_device_memory_properties_t.from_address(at).totalSize = 10 + i
            ze.ze_device_memory_ext_properties_t.from_address(read_integer(at + 8)).physicalSize = 20 + i

    given = [ze.ze_device_memory_properties_t(pNext=ze.ze_device_memory_ext_properties_t()) for _ in range(2)]
    returned = ze.zeDeviceGetMemoryProperties(1, given)
    assert list(map(id, returned)) == list(map(id, given))
    assert [(p.totalSize, p.pNext.physicalSize) for p in given] == [(10, 20), (11, 21)]


def test_output_struct_arrives_with_the_stype_that_the_caller_chose(recorder):
    seen = []
    recorder.handlers["zeDeviceGetProperties"] = lambda _, p: seen.append(read_integer(p.value, 4))
    given = ze.ze_device_properties_t(stype=ze.ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2)
    assert ze.zeDeviceGetProperties(1, given) is given
    ze.zeDeviceGetProperties(hDevice=1)
    assert seen == [ze.ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2, ze.ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES]


def test_timestamps_are_written_to_the_arrays_inside_one_struct(recorder):
    @recorder.handles
    def zeEventQueryKernelTimestampsExt(event, device, count, results):
        if results.value:
            assert count.target == 2
            write(read_integer(results.value + 16), struct.pack("8Q", *range(8)))
        count.target = 2

    count = ze.zeEventQueryKernelTimestampsExt(1, 2)
    results = ze.ze_event_query_kernel_timestamps_results_ext_properties_t(
        [ze.ze_kernel_timestamp_result_t()] * count
    )
    ze.zeEventQueryKernelTimestampsExt(1, 2, results, count)
    assert [stamp.global_.kernelEnd for stamp in results.pKernelTimestampsBuffer] == [1, 5]


def test_omitted_options_arrive_as_null_and_zero(recorder):
    seen = []
    recorder.handlers["zeCommandListAppendBarrier"] = lambda *arguments: seen.append(
        [a.value for a in arguments]
    )
    ze.zeCommandListAppendBarrier(7)
    ze.zeCommandListAppendBarrier(np.uint64(7), phWaitEvents=[])
    assert seen == [[7, 0, 0, 0]] * 2


@pytest.mark.parametrize(
    ("size", "value", "expected"),
    [
        (8, 0x7F0012345678, struct.pack("Q", 0x7F0012345678)),
        (8, ze.ze_image_handle_t(9), struct.pack("Q", 9)),
        (4, -2, struct.pack("i", -2)),
        (4, 1.5, struct.pack("f", 1.5)),
        (8, 1.5, struct.pack("d", 1.5)),
        (2, np.uint16(3), b"\3\0"),
        (16, np.arange(4, dtype=np.int32), struct.pack("4i", 0, 1, 2, 3)),
        (256, None, None),
    ],
)
def test_kernel_argument_arrives_as_the_bytes_of_its_value(recorder, size, value, expected):
    @recorder.handles
    def zeKernelSetArgumentValue(kernel, index, length, data):
        assert (data.read(length.value) if data.value else None) == expected

    ze.zeKernelSetArgumentValue(1, 0, size, value)
    assert recorder.calls == ["zeKernelSetArgumentValue"]


def test_array_stands_for_its_memory_and_a_numpy_integer_for_an_address(recorder):
    seen = []
    recorder.handlers["zeCommandListAppendMemoryCopy"] = lambda _, to, of, *__: seen.extend(
        [to.value, of.value]
    )
    array = np.zeros(4)
    ze.zeCommandListAppendMemoryCopy(1, array, np.uint64(4096), 32)
    assert seen == [array.ctypes.data, 4096]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ze.zeDeviceGet(), r"zeDeviceGet\(hDriver, phDevices\) is missing hDriver"),
        (lambda: ze.zeInit(0, 0), "got 2 arguments"),
        (lambda: ze.zeInit(flag=0), "no parameter flag"),
        (lambda: ze.zeInit(0, flags=0), "flags twice"),
        (lambda: ze.zeInit(2**32), "flags is `ze_init_flags_t`: expected 0 to 4294967295"),
        (lambda: ze.zeInit(1.0), "float"),
        (lambda: ze.zeDeviceGet(None), "hDriver .* can't be None"),
        (lambda: ze.zeDeviceGet(-1), "hDriver"),
        (lambda: ze.zeDeviceGet(1, -1), "number of items"),
        (lambda: ze.zeDeviceGet(1, 2**32), "expected 0 to"),
        (lambda: ze.zeDeviceGet(ze.ze_device_handle_t(1)), "expected a ze_driver_handle_t"),
        (lambda: ze.zeContextCreate(1, ze.ze_fence_desc_t()), "expected a ze_context_desc_t"),
        (lambda: ze.zeCommandListAppendBarrier(1, None, 5), "expected a sequence"),
        (
            lambda: ze.zeCommandListAppendMemoryRangesBarrier(1, [1, 2], [3]),
            "another array makes numRanges 2",
        ),
        (lambda: ze.zeCommandListAppendMemoryCopy(1, b"1234", 2, 4), "read-only"),
        (lambda: ze.zeCommandListAppendMemoryCopy(1, np.zeros(4)[::2], 2, 4), "strided"),
        (lambda: ze.zeCommandListAppendMemoryCopy(1, 2, b"123", 4), "3 bytes, but size is 4"),
        (lambda: ze.zeKernelSetArgumentValue(1, 0, 8, np.int32(1)), "4 bytes, but argSize is 8"),
        (lambda: ze.zeKernelSetArgumentValue(1, 0, 4, 2**32), "expected 0 to 4294967295"),
        (lambda: ze.zeModuleGetGlobalPointer(1, "a\0b"), "null character"),
        (lambda: zes.zesRasGetStateExp2(1, [0, 1], [zes.zes_ras_state_exp2_t()]), "makes count 2"),
    ],
)
def test_wrong_argument_is_refused_before_the_driver_sees_it(recorder, call, message):
    with pytest.raises(ArgumentError, match=message):
        call()
    assert recorder.calls == []


def test_wait_enters_the_driver_without_the_gil(recorder):
    # The driver's result is then 1 if its thread holds the GIL, and 0 if not.
    recorder.point_at(ctypes.pythonapi.PyGILState_Check)
    assert ze.zeEventHostSynchronize(1, 2**64 - 1) == 0
    assert ze.zeCommandQueueSynchronize(1, 2**64 - 1) == 0


def test_python_function_is_called_back_from_another_thread_after_its_last_reference_is_gone(recorder):
    pointers, seen = [], []
    recorder.handlers["zeCommandListAppendHostFunction"] = lambda _, function, *__: pointers.append(
        function.value
    )
    ze.zeCommandListAppendHostFunction(1, lambda data: seen.append(data))
    thread = threading.Thread(target=ctypes.CFUNCTYPE(None, ctypes.c_size_t)(pointers[0]), args=[42])
    thread.start()
    thread.join()
    assert seen == [42]


def test_tracing_callback_reads_and_changes_the_arguments_of_the_traced_call(recorder):
    flags, seen = ctypes.c_uint32(1), []

    def prologue(params, result, user_data, instance_data):
        seen.append((params.pflags, result, user_data))
        params.pflags = 2

    @recorder.handles
    def zetTracerExpSetPrologues(tracer, table):
        params = ctypes.pointer(ctypes.pointer(flags))
        callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, ctypes.c_size_t, ctypes.c_size_t)
        callback(read_integer(table.value))(params, 0, 7, 0)

    callbacks = zet.zet_core_callbacks_t()
    callbacks.Global.pfnInitCb = prologue
    zet.zetTracerExpSetPrologues(1, callbacks)
    assert seen == [(ze.ZE_INIT_FLAG_GPU_ONLY, ze.ZE_RESULT_SUCCESS, 7)]
    assert flags.value == 2


def test_calls_leave_no_reference_to_their_arguments(recorder):
    desc, data = ze.ze_context_desc_t(), bytearray(8)
    before = sys.getrefcount(desc), sys.getrefcount(data)
    ze.zeContextCreateEx(1, desc, [2, 3])
    ze.zeCommandListAppendMemoryCopy(1, data, data, 8)
    assert (sys.getrefcount(desc), sys.getrefcount(data)) == before
