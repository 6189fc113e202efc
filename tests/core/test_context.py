import gc
import weakref

import numpy as np
import pytest
from support import expect, run_child

import l0py

SEVERAL = {
    "roots": ({"L0PY_CPU_DRIVER_DEVICES": 2, "CreateMultipleRootDevices": 2}, "l0py.devices()"),
    "parts": ({"L0PY_CPU_DRIVER_SUB_DEVICES": 2, "CreateMultipleSubDevices": 2}, "l0py.device().sub_devices"),
}


class Owner:
    pass


@pytest.mark.stack("cpu-driver", "intel")
@pytest.mark.parametrize("kind", SEVERAL)
def test_a_context_spans_devices_and_copies_between_them(kind):
    variables, devices = SEVERAL[kind]
    result = run_child(
        f"""
        import numpy as np, l0py, pytest
        from support import expect, kernel_path

        first, second = {devices}
        ctx = l0py.Context([first, second])
        assert (ctx.device, ctx.devices) == (first, (first, second))
        here, there = ctx.from_numpy(np.arange(8, dtype=np.int32)), ctx.alloc(8, np.int32, device=second)
        add = ctx.load_module(kernel_path("arguments"), device=second).kernel("add")
        commands = ctx.command_list(device=second)
        commands.copy(there, here)
        commands.launch(add, there, 1, global_size=8)
        commands.copy(here, there)
        ctx.queue(device=second).execute(commands)
        expect(here, np.arange(1, 9))
        with pytest.raises(l0py.ArgumentError, match="was built for"):
            ctx.command_list().launch(add, there, 1, global_size=8)
        with pytest.raises(l0py.ArgumentError, match="device="):
            ctx.queue().execute(commands)
        with pytest.raises(l0py.ArgumentError, match="not in this context"):
            l0py.Context(first).alloc(1, "u1", device=second)
        module = ctx.load_module(kernel_path("saxpy"), device=second, isolated=True, cache=False)
        assert module.device is second
        """,
        env={**variables, "ZE_FLAT_DEVICE_HIERARCHY": "COMPOSITE", "ForceZeDeviceCanAccessPerReturnValue": 1},
    )
    assert "cpu_driver: " not in result.stderr


@pytest.mark.stack("intel")
def test_without_peer_access_data_moves_through_host_memory():
    run_child(
        """
        import l0py, pytest

        first, second = l0py.devices()
        assert not second.can_access(first)
        ctx = l0py.Context([first, second])
        here, there = ctx.alloc(8, "i4"), ctx.alloc(8, "i4", device=second)
        between = ctx.alloc(8, "i4", "host")
        out, into, ready = ctx.immediate_list(), ctx.immediate_list(device=second), ctx.event()
        with pytest.raises(l0py.UnsupportedError, match="through a host buffer"):
            into.copy(there, here)
        out.copy(between, here, signal=ready)
        into.copy(there, between, wait=ready)
        into.synchronize()
        """,
        env={"CreateMultipleRootDevices": 2, "ForceZeDeviceCanAccessPerReturnValue": 0},
    )


def test_a_context_takes_each_device_once(device):
    for wrong in ([], [device, device], "level_zero", [None]):
        with pytest.raises(l0py.ArgumentError, match="A context"):
            l0py.Context(wrong)


@pytest.mark.stack("cpu-driver")
def test_a_context_takes_devices_of_one_driver(device):
    with pytest.raises(l0py.ArgumentError, match="different drivers"):
        l0py.Context([device, l0py.device("opencl")])


def test_default_contexts_share_their_memory_and_outlive_their_borrowers(device):
    if "default_context" not in device.features:
        with pytest.raises(l0py.UnsupportedError, match="default context"):
            l0py.Context.default(device)
        return
    for _ in range(2):
        with l0py.Context.default(device) as one, l0py.Context.default(device) as other:
            assert one.handle == other.handle != l0py.Context(device).handle
            with one.alloc(4, np.int32) as buffer:
                other.immediate_list().fill(buffer, 3)
                expect(buffer, 3)


@pytest.mark.l0py_requires("addresses")
def test_a_borrowed_context_and_pointer_keep_their_owners_alive(ctx, device):
    original, owners = ctx.from_numpy(np.zeros(8, np.int32)), [Owner(), Owner()]
    alive = [weakref.ref(owner) for owner in owners]
    with l0py.Context.from_handle(ctx.handle, device, owner=owners.pop()) as borrowed:
        buffer = borrowed.from_address(original.address + 16, 4, np.int32, owner=owners.pop())
        with borrowed.immediate_list() as commands:
            commands.fill(buffer, 1)
            commands.synchronize()
    gc.collect()
    assert all(owner() for owner in alive)
    buffer.close()
    assert not any(owner() for owner in alive)
    expect(original, [0] * 4 + [1] * 4)


@pytest.mark.stack("cpu-driver", "intel", "intel-2022")
def test_a_borrowed_pointer_is_checked_against_its_allocation(ctx, now):
    original, array = ctx.alloc(1 << 16, np.uint8, "host"), np.zeros(4)
    assert ctx.from_address(original.address, 4, np.int32).kind == "host"
    with pytest.raises(l0py.ArgumentError, match="allocation ends"):
        ctx.from_address(original.address + 4, 1 << 30, np.uint8)
    with pytest.raises(l0py.ArgumentError, match="not memory of this context"):
        ctx.from_address(array.ctypes.data, 4, array.dtype)
    with pytest.raises(l0py.ArgumentError, match="read-only"):
        now.fill(ctx.from_address(original.address, 4, np.uint8, readonly=True), 0)
