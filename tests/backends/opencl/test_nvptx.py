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


@pytest.mark.stack("opencl", "pocl")
def test_generic_pointers_and_constant_memory_work(device):
    with l0py.Context(device) as ctx:
        out, extra = ctx.from_numpy([0, 1, 2, 3]), ctx.from_numpy([100])
        kernel = ctx.load_module(kernel_path("spaces")).kernel("spaces")
        ctx.immediate_list().launch(kernel, out, extra, groups=1, group_size=4)
        expect(out, [104, 107, 112, 117])
