"""The raw layer keeps its own tables and references safe. The rules of the C API on threads still apply."""

import pytest
from races import THREADS, rounds, together
from safety import in_child

from l0py.raw import ze

pytestmark = pytest.mark.stack("cpu-driver")


@in_child
def test_threads_that_look_names_up_first_get_one_class_for_each_type():
    def look_up(index):
        names = [name for name in ze.__all__ if name.startswith(("ze_", "zeCommandList"))]
        return {name: getattr(ze, name) for name in (names[::-1] if index % 2 else names)}

    first, *others = together(look_up)
    assert all(found[name] is first[name] for found in others for name in first)


def test_a_struct_keeps_what_threads_put_in_its_different_members():
    descs = [ze.ze_module_desc_t() for _ in rounds(20_000)]

    def assign(index):
        name, make = [("pNext", ze.ze_module_desc_t), ("pConstants", ze.ze_module_constants_t)][index]
        values = [make() for _ in descs]
        for desc, value in zip(descs, values, strict=True):
            setattr(desc, name, value)
        return name, values

    for name, values in together(assign, 2):
        assert all(getattr(desc, name) is value for desc, value in zip(descs, values, strict=True))


def test_a_pointer_that_threads_replace_always_points_to_live_memory():
    texts = [str(index) * 200 for index in range(THREADS)]
    desc = ze.ze_kernel_desc_t(pKernelName=texts[0])

    def work(index):
        for _ in rounds(10_000):
            desc.pKernelName = texts[index]
            assert desc.pKernelName in texts
            assert desc.__copy__().pKernelName in texts

    together(work)


def test_threads_that_pass_one_callback_get_one_c_function():
    callbacks = [lambda *arguments: None for _ in rounds(1000)]

    def addresses(index):
        return [bytes(ze.ze_global_callbacks_t(callback)) for callback in callbacks]

    first, *others = together(addresses)
    assert others == [first] * len(others)


def test_threads_call_the_same_functions_with_the_same_struct():
    ze.zeInit(0)
    context = ze.zeContextCreate(ze.zeDriverGet()[0], ze.ze_context_desc_t())
    desc = ze.ze_host_mem_alloc_desc_t()

    def work(index):
        for _ in rounds(500):
            address = ze.zeMemAllocHost(context, desc, 64 * (index + 1), 64)
            assert ze.zeMemGetAddressRange(context, address + 8) == (address, 64 * (index + 1))
            ze.zeMemFree(context, address)

    together(work)
    ze.zeContextDestroy(context)
