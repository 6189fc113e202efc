import copy
import gc
import struct
import weakref

import numpy as np
import pytest

from l0py._errors import ArgumentError
from l0py.raw import ze, zes, zet


def pointer_at(value, offset):
    return struct.unpack_from("P", value, offset)[0]


def test_stype_is_filled_in_also_in_nested_structs_and_for_irregular_names():
    properties = zes.zes_device_properties_t()
    assert properties.stype is zes.ZES_STRUCTURE_TYPE_DEVICE_PROPERTIES
    assert properties.core.stype is ze.ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES
    assert ze.ze_image_bindless_exp_desc_t().stype is ze.ZE_STRUCTURE_TYPE_BINDLESS_IMAGE_EXP_DESC


def test_positional_values_skip_stype_and_pnext():
    assert bytes(ze.ze_group_count_t(4, 2, 1)) == struct.pack("3I", 4, 2, 1)
    assert ze.ze_command_list_desc_t(3).commandQueueGroupOrdinal == 3


def test_chain_keeps_every_link_and_its_memory_alive_until_it_is_replaced():
    memory = np.arange(4, dtype=np.uint8)
    alive = weakref.ref(memory)
    link = ze.ze_external_memmap_sysmem_ext_desc_t(pSystemMemory=memory)
    desc = ze.ze_host_mem_alloc_desc_t(pNext=ze.ze_relaxed_allocation_limits_exp_desc_t(1, pNext=link))
    del memory, link
    gc.collect()
    second = ze.ze_relaxed_allocation_limits_exp_desc_t.from_address(pointer_at(desc, 8))
    third = ze.ze_external_memmap_sysmem_ext_desc_t.from_address(second.pNext)
    assert bytes(ze.memory_at(third.pSystemMemory, 4)) == b"\0\1\2\3"
    assert alive() is not None
    desc.pNext = None
    assert alive() is None and desc.pNext is None


def test_copy_of_a_struct_holds_what_the_original_pointed_to():
    outer = zes.zes_device_properties_t(core=ze.ze_device_properties_t(pNext=ze.ze_eu_count_ext_t(512)))
    duplicate = copy.copy(outer)
    assert duplicate == outer
    outer.core.pNext = None
    assert duplicate != outer
    assert duplicate.core.pNext.numTotalEUs == 512


def test_cyclic_chain_prints_and_is_collected():
    memory = np.zeros(1)
    alive = weakref.ref(memory)
    desc = ze.ze_external_memmap_sysmem_ext_desc_t(pSystemMemory=memory)
    desc.pNext = desc
    assert "pNext=..." in repr(desc)
    del desc, memory
    gc.collect()
    assert alive() is None


def test_nested_struct_is_a_view_that_outlives_its_parent():
    desc = ze.ze_image_desc_t()
    view = desc.format
    view.layout = ze.ZE_IMAGE_FORMAT_LAYOUT_32
    assert desc.format.layout is ze.ZE_IMAGE_FORMAT_LAYOUT_32
    del desc
    assert view.layout is ze.ZE_IMAGE_FORMAT_LAYOUT_32


def test_strings_and_arrays_read_back_as_str_bytes_and_tuples():
    properties = ze.ze_device_properties_t(name="Arc™", uuid=ze.ze_device_uuid_t(b"\0\1"))
    assert (properties.name, properties.uuid.id) == ("Arc™", b"\0\1" + bytes(14))
    assert ze.ze_device_compute_properties_t(subGroupSizes=[16, 32]).subGroupSizes == (16, 32, *[0] * 6)
    assert ze.ze_ipc_mem_handle_t(b"a\0b").data[:3] == b"a\0b"
    assert ze.ze_kernel_desc_t(pKernelName="saxpy").pKernelName == "saxpy"
    table = zes.zes_fan_speed_table_t()
    table.table[31].speed.speed = -1
    table.table = table.table[::-1]
    assert table.table[0].speed.speed == -1


def test_array_member_sets_its_length_unless_that_is_given():
    constants = ze.ze_module_constants_t(pConstantIds=[4, 9], pConstantValues=[np.float32(1), -1])
    assert (constants.numConstants, constants.pConstantIds) == (2, (4, 9))
    assert bytes(ze.memory_at(constants.pConstantValues[0], 4)) == struct.pack("f", 1)
    assert ze.ze_module_desc_t(pInputModule=b"12345678").inputSize == 8
    assert ze.ze_module_desc_t(inputSize=4, pInputModule=b"12345678").inputSize == 4


def test_union_members_share_their_bytes():
    assert zet.zet_value_t(fp32=1.0).ui32 == 0x3F800000


def test_value_that_the_headers_do_not_name_is_kept():
    assert ze.ze_device_properties_t(type=99).type == 99
    assert ze.ze_device_properties_t(flags=1 << 31 | 1).flags == 1 << 31 | 1


def test_reprs_name_enumerators_flags_and_handles():
    flags = ze.ZE_EVENT_POOL_FLAG_HOST_VISIBLE | ze.ZE_EVENT_POOL_FLAG_IPC
    assert repr(ze.ze_event_pool_desc_t(flags, 2)) == (
        "ze_event_pool_desc_t(stype=ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, pNext=None, "
        "flags=ZE_EVENT_POOL_FLAG_HOST_VISIBLE|ZE_EVENT_POOL_FLAG_IPC, count=2)"
    )
    assert "flags=0," in repr(ze.ze_event_pool_desc_t())
    assert repr(zes.zes_device_handle_t(255)) == "ze_device_handle_t(0xff)"
    assert type(int(ze.ze_device_handle_t(255))) is int


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ze.ze_group_count_t(x=1), "no member 'x'. It has: groupCountX"),
        (lambda: ze.ze_group_count_t(1, 2, 3, 4), "got 4 values"),
        (lambda: ze.ze_group_count_t(1, groupCountX=1), "twice"),
        (lambda: ze.ze_group_count_t(-1), "ze_group_count_t.groupCountX: expected 0 to 4294967295, got -1"),
        (lambda: zes.zes_fan_speed_t(2**31), "expected -2147483648 to 2147483647"),
        (lambda: ze.ze_device_properties_t(name="x" * 256), "holds 255 bytes"),
        (lambda: ze.ze_device_compute_properties_t(subGroupSizes=range(9)), "holds 8 items"),
        (lambda: ze.ze_context_desc_t(pNext="next"), "expected a struct"),
        (lambda: ze.ze_image_desc_t(format=ze.ze_group_count_t()), "expected a ze_image_format_t"),
        (lambda: ze.ze_module_constants_t(pConstantIds=[1], pConstantValues=[1, 2]), "has 2 items, but"),
        (lambda: ze.ze_module_constants_t(pConstantValues=[1.0]), "width of this float"),
        (lambda: ze.ze_group_count_t.from_address(0), "other than 0"),
        (lambda: ze.memory_at(8, -1), "negative"),
    ],
)
def test_wrong_value_is_refused_by_name(make, message):
    with pytest.raises(ArgumentError, match=message):
        make()


def test_misspelt_member_cannot_be_assigned():
    with pytest.raises(AttributeError):
        ze.ze_context_desc_t().flag = 1
