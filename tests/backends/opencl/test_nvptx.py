import pytest
from support import expect, kernel_path

import l0py
from l0py.backends.opencl._nvptx import renumbered
from l0py.spirv._binary import Binary
from l0py.spirv._generated.grammar import Op, StorageClass


def storage_classes(code):
    binary = Binary(code, "")
    return set(binary.words[binary.starts[binary.opcodes == Op.TypePointer] + 2].tolist())


def test_renumbering_leaves_no_generic_or_constant_pointer():
    code = kernel_path("spaces").read_bytes()
    unusable = {StorageClass.Generic, StorageClass.UniformConstant}
    assert unusable <= storage_classes(code)
    assert storage_classes(renumbered(code)) == storage_classes(code) - unusable


def test_atomics_are_refused_before_they_end_the_process():
    with pytest.raises(l0py.UnsupportedError, match="atomics"):
        renumbered(kernel_path("atomics").read_bytes())


@pytest.mark.stack("opencl", "pocl")
def test_generic_pointers_and_constant_memory_work(device):
    with l0py.Context(device) as ctx:
        out, extra = ctx.from_numpy([0, 1, 2, 3]), ctx.from_numpy([100])
        kernel = ctx.load_module(kernel_path("spaces")).kernel("spaces")
        ctx.immediate_list().launch(kernel, out, extra, groups=1, group_size=4)
        expect(out, [104, 107, 112, 117])


@pytest.mark.stack("opencl", "pocl")
def test_a_kernel_whose_argument_would_arrive_in_part_is_refused(ctx, device, monkeypatch):
    module = ctx.load_module(kernel_path("arguments"))
    monkeypatch.setattr(device._native, "is_pocl_cuda", True)
    with pytest.raises(l0py.UnsupportedError, match="second half of a `uchar2`"):
        module.kernel("vectors")
    assert module.kernel("integers").name == "integers"
