"""The CPU driver's mutable lists, which check what Intel's driver leaves to the caller."""

import numpy as np
import pytest

from l0py.raw import ze
from tests.tools.test_cpu_driver import (
    ONE_GROUP,
    PATIENCE,
    behave,
    current_api,
    fill,
    held,
    rig,  # noqa: F401
    view,
    wait,
)
from tests.tools.test_cpu_driver_violations import violation  # noqa: F401

# ruff: noqa: F811
pytestmark = [pytest.mark.stack("cpu-driver"), pytest.mark.l0py_allow("violations"), current_api]


def mutable(rig):
    return rig.list(pNext=ze.ze_mutable_command_list_exp_desc_t())


def next_id(commands, flags=0):
    return ze.zeCommandListGetNextCommandIdExp(commands, ze.ze_mutable_command_id_exp_desc_t(flags=flags))


def update(commands, change):
    ze.zeCommandListUpdateMutableCommandsExp(commands, ze.ze_mutable_commands_exp_desc_t(pNext=change))


def argument(identity, index, value, then=None):
    return ze.ze_mutable_kernel_argument_exp_desc_t(
        pNext=then, commandId=identity, argIndex=index, argSize=value.nbytes, pArgValue=value
    )


def groups(identity, x, then=None):
    count = ze.ze_group_count_t(x, 1, 1)
    return ze.ze_mutable_group_count_exp_desc_t(pNext=then, commandId=identity, pGroupCount=count)


def group_size(identity, x, then=None):
    return ze.ze_mutable_group_size_exp_desc_t(
        pNext=then, commandId=identity, groupSizeX=x, groupSizeY=1, groupSizeZ=1
    )


def zeros(rig):
    x = rig.alloc()
    view(x, 16)[:] = 0
    return x


def recorded(rig, x, flags=0, signal=None, waits=None):
    """A closed list that adds 1 to the first element, and the id of that launch."""
    kernel, commands = rig.kernel("add", x, np.int32(1)), mutable(rig)
    identity = next_id(commands, flags)
    ze.zeCommandListAppendLaunchKernel(commands, kernel, ONE_GROUP, signal, waits)
    ze.zeCommandListClose(commands)
    return commands, identity


def test_one_update_changes_arguments_sizes_and_the_offset(rig):
    x, y = zeros(rig), zeros(rig)
    commands, identity = recorded(rig, x)
    rig.execute(commands)
    offset = ze.ze_mutable_global_offset_exp_desc_t(commandId=identity, offsetX=1)
    sizes = groups(identity, 2, group_size(identity, 3, offset))
    update(commands, argument(identity, 0, np.uint64(y), argument(identity, 1, np.int32(5), sizes)))
    rig.release(x)
    rig.execute(commands)
    assert rig.read(y, 8) == [0, 5, 5, 5, 5, 5, 5, 0]


def test_events_are_replaced(rig):
    x, (signal, gate, new_signal, new_gate) = zeros(rig), (rig.event() for _ in range(4))
    commands, identity = recorded(rig, x, signal=signal, waits=[gate])
    ze.zeCommandListUpdateMutableCommandSignalEventExp(commands, identity, new_signal)
    ze.zeCommandListUpdateMutableCommandWaitEventsExp(commands, identity, [new_gate])
    ze.zeCommandListClose(commands)
    queue = rig.queue()
    ze.zeCommandQueueExecuteCommandLists(queue, [commands])
    assert held(new_signal)
    ze.zeEventHostSignal(new_gate)
    wait(new_signal)
    ze.zeCommandQueueSynchronize(queue, PATIENCE)
    assert held(signal)


def test_a_new_kernel_needs_its_arguments_and_sizes_again(rig, violation):
    x, module = zeros(rig), rig.module()
    add, count = rig.kernel("add", x, np.int32(1), module=module), rig.kernel("count", x, module=module)
    commands, desc = mutable(rig), ze.ze_mutable_command_id_exp_desc_t(flags=127)
    identity = ze.zeCommandListGetNextCommandIdWithKernelsExp(commands, desc, [add, count])
    ze.zeCommandListAppendLaunchKernel(commands, add, ONE_GROUP)
    ze.zeCommandListClose(commands)
    ze.zeCommandListUpdateMutableCommandKernelsExp(commands, [identity], [count])
    with violation("no new group size"):
        ze.zeCommandListClose(commands)
    update(commands, groups(identity, 1, group_size(identity, 1)))
    with violation("argument 0 of count is not set"):
        ze.zeCommandListClose(commands)
    update(commands, argument(identity, 0, np.uint64(x)))
    rig.execute(commands)
    assert rig.read(x, 1) == [5]


def test_a_wrong_update_is_refused_whole(rig, violation):
    x = zeros(rig)
    commands, identity = recorded(rig, x, ze.ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_ARGUMENTS)
    for text, change in {
        "no launch of the list has the id 2": argument(identity + 1, 1, np.int32(1)),
        "taken without the flag 0x2": groups(identity, 2),
        "has no argument 2": argument(identity, 2, np.int32(1)),
        "has 4 bytes, not 8": argument(identity, 1, np.int64(1)),
    }.items():
        with violation(text):
            update(commands, argument(identity, 1, np.int32(9), change))
    rig.execute(commands)
    assert rig.read(x, 2) == [1, 0]


def test_an_update_lies_between_two_closes_and_after_the_last_run(rig, violation):
    x, gate = zeros(rig), rig.event()
    (commands, identity), queue = recorded(rig, x, waits=[gate]), rig.queue()
    update(commands, groups(identity, 2))
    with violation("not closed after its update"):
        ze.zeCommandQueueExecuteCommandLists(queue, [commands])
    ze.zeCommandListClose(commands)
    ze.zeCommandQueueExecuteCommandLists(queue, [commands])
    with violation("still in flight"):
        update(commands, groups(identity, 3))
    ze.zeEventHostSignal(gate)
    ze.zeCommandQueueSynchronize(queue, PATIENCE)
    ze.zeCommandListReset(commands)
    assert next_id(commands) == identity
    with violation("still open"):
        update(commands, groups(identity, 3))


def test_an_id_is_for_a_direct_launch_on_a_mutable_list(rig, violation):
    with violation("not mutable"):
        next_id(rig.list())
    x, commands = zeros(rig), mutable(rig)
    next_id(commands)
    with violation("not a direct launch"):
        fill(commands, x, 1)


def test_only_what_the_flags_report_can_be_updated(rig, violation):
    behave(mutable="62")
    found = ze.ze_mutable_command_list_exp_properties_t()
    ze.zeDeviceGetProperties(rig.device, ze.ze_device_properties_t(pNext=found))
    assert found.mutableCommandFlags == 62
    commands, identity = recorded(rig, zeros(rig))
    update(commands, groups(identity, 2))
    with violation("doesn't report the flag 0x1"):
        update(commands, argument(identity, 1, np.int32(2)))
    with violation("doesn't report the flags 0x1"):
        next_id(mutable(rig), 3)
