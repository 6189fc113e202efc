"""Each broken rule is printed, counted, and refused where a call can still fail."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import kernel_path

from l0py._errors import DriverError
from l0py.raw import ze
from tests.tools.test_cpu_driver import (
    ONE_GROUP,
    PATIENCE,
    Rig,
    behave,
    controls,
    current_api,
    fill,
    refusal,
    rig,  # noqa: F401
    view,
    wait,
)

# ruff: noqa: F811
# The fixture `violation` counts them here.
pytestmark = [pytest.mark.stack("cpu-driver"), pytest.mark.l0py_allow("violations")]


@pytest.fixture
def violation(capfd):
    count, expected = controls().l0pyCpuDriverViolations, []
    before = count()

    @contextlib.contextmanager
    def expect(text, refused=True):
        with pytest.raises(DriverError) if refused else contextlib.nullcontext():
            yield
        expected.append(text)
        (line,) = [line for line in capfd.readouterr().err.splitlines() if line.startswith("cpu_driver: ")]
        assert text in line
        assert ". Rule (" in line or line.startswith("cpu_driver: L0PY_")

    yield expect
    assert count() - before == len(expected)


@pytest.fixture
def warning(capfd, violation):
    """Expects one warning. Through `violation`, it also expects that none is counted as a violation."""

    @contextlib.contextmanager
    def expect(text):
        before = controls().l0pyCpuDriverWarnings()
        yield
        assert controls().l0pyCpuDriverWarnings() == before + 1
        (line,) = capfd.readouterr().err.splitlines()
        assert line.startswith("cpu_driver warning: ")
        assert text in line

    return expect


def test_released_things_stay_released(rig, violation):
    event, x, commands = rig.event(), rig.alloc(), rig.list()
    rig.release(event)
    rig.release(x)
    rig.event(), rig.alloc()
    destroys, frees = (controls().l0pyCpuDriverCalls(name) for name in (b"zeEventDestroy", b"zeMemFree"))
    for use in ze.zeEventHostSignal, ze.zeEventDestroy:
        with violation(f"already destroyed, by call {destroys} of zeEventDestroy"):
            use(event)
    freed = f"the memory at {x:#x} was already freed, by call {frees} of zeMemFree"
    with violation(f"zeMemFree: {freed}"):
        ze.zeMemFree(rig.context, x)
    with violation(f"zeCommandListAppendMemoryCopy: {freed}"):
        ze.zeCommandListAppendMemoryCopy(commands, np.zeros(4), x, 4)
    with violation("is of kind command list, not event"):
        ze.zeEventHostReset(int(commands))


def test_a_parent_outlives_its_children(rig, violation):
    queue, module = rig.queue(), rig.module(kernel_path("saxpy").read_bytes())
    rig.fence(queue), rig.event(), rig.kernel("saxpy", module=module)
    for parent in queue, rig.pool, module:
        with violation("live object(s) made from it"):
            rig.release(parent)


def test_what_is_in_flight_is_left_alone(rig, violation):
    gate, done, x, queue, commands = rig.event(), rig.event(), rig.alloc(), rig.queue(), rig.list()
    kernel, fence = rig.saxpy(x, x, np.float32(1), np.int32(1)), rig.fence(queue)
    ze.zeCommandListAppendLaunchKernel(commands, kernel, ONE_GROUP, done, [gate])
    ze.zeCommandListClose(commands)
    ze.zeCommandQueueExecuteCommandLists(queue, [commands], fence)
    for handle in gate, done, x, kernel, commands, fence:
        with violation("in flight"):
            rig.release(handle)
    with violation("in flight"):
        ze.zeCommandListReset(commands)
    with violation("in flight"):
        ze.zeCommandQueueExecuteCommandLists(queue, [commands])
    ze.zeEventHostSignal(gate)
    ze.zeFenceHostSynchronize(fence, PATIENCE)


def test_only_a_closed_intact_list_of_the_right_kind_executes(rig, violation):
    x, queue, commands = rig.alloc(), rig.queue(), rig.list()
    fill(commands, x, 1)
    with violation("still open"):
        ze.zeCommandQueueExecuteCommandLists(queue, [commands])
    ze.zeCommandListClose(commands)
    with violation("is closed"):
        fill(commands, x, 1)
    with violation("given twice"):
        ze.zeCommandQueueExecuteCommandLists(queue, [commands, commands])
    with violation("queue group"):
        ze.zeCommandQueueExecuteCommandLists(rig.queue(ordinal=1), [commands])
    with violation("immediate"):
        ze.zeCommandQueueExecuteCommandLists(queue, [rig.immediate()])
    rig.release(x)
    with violation("allocation that zeCommandListAppendMemoryFill recorded has since been released"):
        ze.zeCommandQueueExecuteCommandLists(queue, [commands])


def test_signalling_a_signalled_event_is_only_a_warning(rig, warning):
    # The programming guide's section on events calls this valid, and says that it leaves the state alone.
    event = rig.event()
    ze.zeEventHostSignal(event)
    with warning("already signalled"):
        ze.zeEventHostSignal(event)
    with warning("was not reset"):
        ze.zeCommandListAppendSignalEvent(rig.blocking(), event)
    assert ze.zeEventQueryStatus(event) == ze.ZE_RESULT_SUCCESS


def test_a_host_reset_under_work_in_flight_is_only_a_warning(rig, warning):
    # The specification sets no condition on zeEventHostReset or zeFenceReset.
    gate, done, queue, commands = rig.event(), rig.event(), rig.queue(), rig.list()
    fence = rig.fence(queue)
    ze.zeEventHostSignal(done)
    fill(commands, rig.alloc(), 1, done, [gate])
    ze.zeCommandListClose(commands)
    ze.zeCommandQueueExecuteCommandLists(queue, [commands], fence)
    for reset, handle in (ze.zeEventHostReset, gate), (ze.zeEventHostReset, done), (ze.zeFenceReset, fence):
        with warning("in flight"):
            reset(handle)
    assert ze.zeEventQueryStatus(done) == ze.ZE_RESULT_NOT_READY
    ze.zeEventHostSignal(gate)
    assert ze.zeFenceHostSynchronize(fence, PATIENCE) == ze.ZE_RESULT_SUCCESS


def test_executing_with_a_signalled_fence_is_only_a_warning(rig, warning):
    # The specification asks only that the fence was made from the same queue.
    queue, commands = rig.queue(mode=ze.ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS), rig.list()
    fence = rig.fence(queue)
    ze.zeCommandListClose(commands)
    ze.zeCommandQueueExecuteCommandLists(queue, [commands], fence)
    with warning("fence was not reset"):
        ze.zeCommandQueueExecuteCommandLists(queue, [commands], fence)


def test_the_timestamps_of_an_unsignalled_event_are_garbage_and_a_warning(rig, warning):
    # The specification calls the values undefined, and allows the query.
    event, x = rig.event(ze.ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP), rig.alloc()
    view(x, 8)[:] = 0
    with warning("not signalled yet"):
        ze.zeCommandListAppendQueryKernelTimestamps(rig.blocking(), [event], x)
    assert rig.read(x, 32, np.uint8) == [0xCD] * 32


def test_what_no_rule_forbids_is_only_a_warning(rig, warning):
    x, event, commands = rig.alloc(), rig.event(), rig.blocking()
    view(x, 16)[:] = range(16)
    kernel = rig.kernel("add", x, np.int32(1))
    with warning("group count is 0"):
        ze.zeCommandListAppendLaunchKernel(commands, kernel, ze.ze_group_count_t(1, 0, 1))
    # The programming guide leaves circular waits to the application, and this one may never be executed.
    with warning("waits for the event that it signals"):
        fill(rig.list(), x, 1, event, [event])
    rows, region = np.zeros((2, 2), np.int32), ze.ze_copy_region_t(0, 0, 0, 8, 2, 0)
    with warning("exceeds the pitch"):
        ze.zeCommandListAppendMemoryCopyRegion(commands, rows, region, 8, 0, x, region, 4, 0)
    assert rows.tolist() == [[0, 1], [1, 2]]


def test_what_only_intels_driver_refuses_fails_with_a_warning(rig, warning):
    code, image = kernel_path("saxpy").read_bytes(), rig.image()
    with warning("no constant with SpecId 3"):
        refusal(rig.module, code, pConstants=ze.ze_module_constants_t(1, [3], [np.int32(1)]))
    with warning("not a native binary of this driver"):
        assert "INVALID_NATIVE_BINARY" in refusal(rig.module, code, format=ze.ZE_MODULE_FORMAT_NATIVE)
    with warning("region is empty"):
        empty = ze.ze_image_region_t(0, 0, 0, 0, 1, 1)
        refusal(ze.zeCommandListAppendImageCopyToMemory, rig.list(), rig.alloc(), image, empty)


def test_a_signal_behind_its_wait_on_one_engine_is_a_warning(rig, warning):
    # zeCommandListHostSynchronize promises independence only to lists with another ordinal or index.
    first, second, x = rig.event(), rig.event(), rig.alloc()
    done = [rig.event(), rig.event()]
    fill(rig.immediate(), x, 1, done[0], [first])
    fill(rig.immediate(), x, 1, done[1], [second])
    with warning("same queue group and index"):
        ze.zeCommandListAppendSignalEvent(rig.blocking(index=1), first)
        ze.zeCommandListAppendSignalEvent(rig.blocking(), second)
    for event in done:
        wait(event)


def test_a_wait_that_already_has_its_signal_coming_is_no_such_warning(rig):
    gate, event, seen, done = (rig.event() for _ in range(4))
    producer, consumer, before = rig.immediate(), rig.immediate(), controls().l0pyCpuDriverWarnings()
    ze.zeCommandListAppendBarrier(producer, event, [gate])
    ze.zeCommandListAppendBarrier(consumer, seen, [event])
    ze.zeCommandListAppendWaitOnEvents(producer, [seen])
    ze.zeCommandListAppendEventReset(producer, event)
    for signal in event, done:
        ze.zeCommandListAppendBarrier(producer, signal)
    ze.zeEventHostSignal(gate)
    wait(done)
    assert controls().l0pyCpuDriverWarnings() == before


@current_api
def test_a_counter_based_event_is_signalled_by_in_order_lists_only(rig, violation):
    event = rig.counter_event()
    for use in ze.zeEventHostSignal, ze.zeEventHostReset:
        with violation("is counter-based"):
            use(event)
    with violation("is counter-based"):
        ze.zeCommandListAppendEventReset(rig.list(flags=ze.ZE_COMMAND_LIST_FLAG_IN_ORDER), event)
    with violation("not in-order"):
        ze.zeCommandListAppendSignalEvent(rig.list(), event)


def test_no_extension_is_ignored_in_silence(rig, warning):
    desc = ze.ze_event_pool_desc_t(count=1, pNext=ze.ze_context_power_saving_hint_exp_desc_t())
    with warning("not supported"):
        assert "UNSUPPORTED_FEATURE" in refusal(ze.zeEventPoolCreate, rig.context, desc)
    properties = ze.ze_device_properties_t(pNext=ze.ze_device_luid_ext_properties_t())
    with warning("not supported"):
        assert "cpu_driver" in str(ze.zeDeviceGetProperties(rig.device, properties).name)


@pytest.mark.parametrize(
    "use",
    [ze.zeEventQueryStatus, ze.zeEventHostReset, wait],
    ids=["query", "reset", "wait"],
)
def test_using_an_event_whose_last_immediate_list_is_dead_is_a_warning(rig, warning, use):
    behave(quirks="dead_lists")
    outliving, reset_first, commands = rig.event(), rig.event(), rig.blocking()
    for event in outliving, reset_first:
        ze.zeCommandListAppendSignalEvent(commands, event)
    ze.zeEventHostReset(reset_first)
    rig.release(commands)
    ze.zeEventHostSignal(reset_first)
    with warning("would write to freed memory"):
        use(outliving)


def test_a_mistyped_setting_is_reported(rig, violation):
    with violation("L0PY_CPU_DRIVER_ENGINES: 'cereal'", refused=False):
        behave(engines="cereal")
    with violation("no quirk 'droped_waits'", refused=False):
        behave(quirks="dropped_barriers,droped_waits")
    with violation("four sizes", refused=False):
        behave(copy_limits="1,2")


def test_an_event_does_only_what_its_pool_allows(rig, violation):
    event = rig.event(flags=0)
    with violation("not host-visible"):
        ze.zeEventHostSynchronize(event, 0)
    with violation("no kernel timestamps"):
        ze.zeEventQueryKernelTimestamp(event)
    with violation("belongs to a live event"):
        ze.zeEventCreate(rig.pool, ze.ze_event_desc_t())


def test_memory_is_used_within_its_bounds_and_its_context(rig, violation):
    x, commands, other = rig.alloc(64), rig.list(), Rig()
    with violation("past the end"):
        ze.zeCommandListAppendMemoryCopy(commands, x + 1, np.zeros(64), 64)
    with violation("past the end"):
        region = ze.ze_copy_region_t(0, 1, 0, 8, 8, 0)
        ze.zeCommandListAppendMemoryCopyRegion(commands, x, region, 8, 0, np.zeros(64), region, 8, 0)
    with violation("overlap"):
        ze.zeCommandListAppendMemoryCopy(commands, x + 7, x, 8)
    with violation("not the start"):
        ze.zeMemFree(rig.context, x + 8)
    with violation("another context"):
        fill(commands, other.alloc(), 1)
    other.close()


@pytest.mark.parametrize(
    ("group", "offset", "pattern", "size", "text"),
    [(0, 0, 256, 256, "limit of 128"), (1, 0, 2, 8, "limit of 1"), (0, 2, 4, 8, "aligned")],
)
def test_a_fill_obeys_the_pattern_rules(rig, violation, group, offset, pattern, size, text):
    commands = rig.list(commandQueueGroupOrdinal=group)
    with violation(text):
        ze.zeCommandListAppendMemoryFill(commands, rig.alloc(256) + offset, bytes(pattern), pattern, size)


def test_arguments_match_the_signature(rig, violation):
    module, system = rig.module(), np.zeros(4)
    for text, name, *arguments in [
        ("has 4 bytes, not 8", "add", rig.alloc(), np.int64(1)),
        ("has 48 bytes, not 40", "by_value", rig.alloc(), np.zeros(5)),
        ("no argument 0", "greet", np.int32(1)),
        ("not host, device or shared memory", "add", system.ctypes.data),
        ("is a 2D image, not 1D", "paint", rig.image((2,))),
        ("is not an image array", "paint", rig.image(layers=2)),
        ("KERNEL_WRITE", "paint", rig.image(flags=0)),
    ]:
        with violation(text):
            rig.kernel(name, *arguments, module=module)
    with violation("requires a group of 32 x 1 x 1"):
        ze.zeKernelSetGroupSize(rig.kernel("lanes", module=module), 16, 1, 1)


def test_a_launch_is_complete_and_on_a_compute_list(rig, violation):
    x, commands = rig.alloc(), rig.list()
    kernel = rig.saxpy(x, x, np.float32(1))
    with violation("argument 3 of saxpy is not set"):
        ze.zeCommandListAppendLaunchKernel(commands, kernel, ONE_GROUP)
    ze.zeKernelSetArgumentValue(kernel, 3, 4, np.int32(1))
    with violation("can run together"):
        ze.zeCommandListAppendLaunchCooperativeKernel(commands, kernel, ze.ze_group_count_t(1 << 20, 1, 1))
    with violation("copy-only"):
        ze.zeCommandListAppendLaunchKernel(rig.list(commandQueueGroupOrdinal=1), kernel, ONE_GROUP)
    rig.release(x)
    with violation("argument 0 of saxpy was released"):
        ze.zeCommandListAppendLaunchKernel(commands, kernel, ONE_GROUP)


def test_a_bad_module_never_reaches_the_compiler(rig, violation):
    code = kernel_path("saxpy").read_bytes()
    native = ze.zeModuleGetNativeBinary(rig.module(code))
    with violation("not SPIR-V"):
        rig.module(b"kernel void source_text() {}")
    with violation("truncated"):
        rig.module(code[:-4])
    with violation("damaged"):
        rig.module(native[:-1], format=ze.ZE_MODULE_FORMAT_NATIVE)


def test_a_list_and_a_kernel_take_one_thread_at_a_time(rig, violation):
    gate, x, commands = rig.event(), rig.alloc(), rig.blocking()
    kernel = rig.saxpy(x, x, np.float32(1), np.int32(1))
    launches = controls().l0pyCpuDriverCalls(b"zeCommandListAppendLaunchKernel")
    with ThreadPoolExecutor(1) as pool:
        launch = pool.submit(ze.zeCommandListAppendLaunchKernel, commands, kernel, ONE_GROUP, None, [gate])
        try:
            while controls().l0pyCpuDriverCalls(b"zeCommandListAppendLaunchKernel") == launches:
                pass
            with violation("another thread is in zeCommandListAppendLaunchKernel"):
                ze.zeCommandListAppendBarrier(commands)
            with violation("another thread is in zeCommandListAppendLaunchKernel"):
                ze.zeKernelSetGroupSize(kernel, 2, 1, 1)
        finally:
            ze.zeEventHostSignal(gate)
        launch.result()
