"""Constants and sub-group sizes are checked, and written into the module."""

import numpy as np
import pytest
from support import kernel_path, shared_data

from l0py import spirv
from l0py._errors import ArgumentError, InvalidModuleError
from l0py.spirv import Scalar, _rewrite
from l0py.spirv._generated.grammar import ExecutionMode, Op
from tests.spirv.builder import Builder, encode

NAMED = kernel_path("constants").read_bytes()
WEIGHTS = np.arange(9.0).reshape(3, 3)


@pytest.fixture(scope="module")
def numbered():
    """Scalars at 0 to 3, and a struct as DPC++ lays it out: 10, 11, padding that took 12, and 13."""
    b = Builder()
    b.constant(0, b.bool), b.constant(1, b.i8, 0xFF), b.constant(2, b.f64, 0, 0x3FF00000)
    b.constant(3, b.i32, 7), b.constant(3, b.i32, 7)
    pair, padding = b.array(b.f32, 2), b.array(b.i8, 8)
    inner = b.value(Op.SpecConstantComposite, pair, b.constant(10, b.f32, 0), b.constant(11, b.f32, 0))
    members = inner, b.value(Op.Undef, padding), b.constant(13, b.i32, 0)
    b.value(Op.SpecConstantComposite, b.struct(pair, padding, b.i32), *members)
    b.constant(14, b.i32, 0)
    b.kernel()
    return bytes(b)


def defaults(code, constants=None):
    info = spirv.reflect(spirv.specialize(code, constants=constants))
    return {id_: constant.default for id_, constant in info.constants.items()}


def written(name, value):
    """The scalars that a named constant has in the module once it is set."""
    found = defaults(NAMED, {name: value})
    return [found[id_] for id_ in spirv.reflect(NAMED).named_constants[name].ids]


def test_defaults_are_reflected(numbered):
    assert defaults(numbered) == {0: False, 1: -1, 2: 1.0, 3: 7, 10: 0.0, 11: 0.0, 13: 0, 14: 0}


def test_a_sequence_is_flattened_onto_consecutive_ids(numbered):
    assert list(defaults(numbered, {0: (True, [5, 0.1]), np.int64(3): -2}).values())[:4] == [True, 5, 0.1, -2]


def test_every_declaration_of_an_id_gets_the_value(numbered):
    assert spirv.specialize(numbered, constants={3: 0x41424344}).count(b"DCBA") == 2


def test_padding_is_left_out_on_both_sides(numbered):
    record = np.array(((1, 2), b"", 3), [("pair", ">f8", 2), ("padding", "V8"), ("n", "i2")])
    assert list(defaults(numbered, {10: record}).values())[4:] == [1.0, 2.0, 3, 0]


@pytest.mark.parametrize(
    ("constants", "message"),
    [
        ({4: 1}, "no constant 4. It has the ids 0 to 3, 10 to 11, 13 to 14"),
        ({"gain": 1}, "no constant 'gain'"),
        ({True: 1}, "no constant True"),
        ({0: 2}, "constant 0 is `bool`.*0 to 1"),
        ({1: 256}, "constant 1 is `char`.*-128 to 255"),
        ({2: (1.0, 2.5)}, r"constant 3 \(value 1 of those given for 2\) is `int`.*2\.5"),
        ({3: (1, 2)}, "constant 3 takes one value"),
        ({2: ()}, "constant 2 takes 1 to 2 values"),
        ({10: (1, 2, 3, 4)}, "constant 10 takes 1 to 3 values, for the ids 10 to 11, 13"),
        ({2: (1, 2), 3: 4}, "2 and 3 both set the id 3"),
        ([1], "constants must be a mapping from SpecIds or names"),
    ],
)
def test_a_wrong_constant_is_named(numbered, constants, message):
    with pytest.raises(ArgumentError, match=message):
        spirv.specialize(numbered, constants=constants)


def test_the_four_sycl_layouts_take_their_coefficients():
    aligned = np.zeros((), {"names": ["c", "number"], "formats": [("f4", (3, 3)), "i4"], "itemsize": 64})
    aligned["c"], aligned["number"] = WEIGHTS, 5
    path = shared_data("sycl_convolution.spv")
    found = defaults(path, {0: WEIGHTS, 9: (WEIGHTS.tolist(),), 18: aligned[["c"]], 28: aligned[()]})
    assert found == {first + i: i for first in (0, 9, 18, 28) for i in range(9)} | {37: 5}
    with pytest.raises(ArgumentError, match="constant 0 takes 1 to 9 values"):
        spirv.specialize(path, constants={0: np.ones((4, 4))})


def test_named_constants_have_their_type_shape_and_default():
    info = spirv.reflect(NAMED)
    found = {name: (str(each.type), each.shape, each.default) for name, each in info.named_constants.items()}
    assert found["flag"] == ("bool", (), True)
    assert found["i8"] == ("char", (), -8)
    assert found["u64"] == ("ulong", (), 1 << 63)
    assert found["sparse"] == ("int", (100,), (7,) + (0,) * 99)
    assert found["matrix"] == ("float", (2, 3), ((1, 2, 3), (4, 5, 6)))
    padded = info.named_constants["padded"]
    assert [member.name for member in padded.members] == ["tag", "weights", "inner.offset", "number"]
    assert padded.default == (1, ((2, 0, 0), (0, 0, 0), (0, 0, 0)), 3, 4)
    assert info.constants[info.named_constants["u32"].ids[0]].type == Scalar("uint", 4)


def test_the_header_gives_other_loaders_the_same_defaults():
    assert list(defaults(NAMED).values())[:10] == [True, -8, 200, -16, 60000, -32, 4e9, -(2**40), 2**63, 0.5]


def test_a_specialized_module_reflects_its_new_defaults():
    code = spirv.specialize(NAMED, constants={"matrix": WEIGHTS[:2], "padded": {"number": 6}})
    named = spirv.reflect(code).named_constants
    assert named["matrix"].default == ((0, 1, 2), (3, 4, 5))
    assert (named["padded"].default[2:], named["never_read"].default) == ((3, 6), 3)


def test_a_constant_that_no_kernel_reads_can_be_set():
    assert spirv.specialize(NAMED, constants={"never_read": 1}) == NAMED


@pytest.mark.parametrize("value", [WEIGHTS, (WEIGHTS,), np.array((WEIGHTS,), [("c", "f4", (3, 3))])])
def test_a_struct_of_one_member_takes_it_bare_or_wrapped(value):
    assert written("wrapped", value) == list(range(9))


def test_a_struct_takes_a_tuple_a_record_or_some_members():
    fields = [("number", "i4"), ("inner.offset", "i8"), ("weights", "f4", (3, 3)), ("tag", "i1")]
    assert written("padded", (-1, WEIGHTS, 5, 6)) == [-1, *range(9), 5, 6]
    assert written("padded", np.array((6, 5, WEIGHTS, -1), fields)) == [-1, *range(9), 5, 6]
    assert written("padded", {"number": 6}) == [1, 2, *[0] * 8, 3, 6]


def test_a_nested_struct_takes_a_nested_record_or_dict():
    fields = [("tag", "i1"), ("weights", "f4", (3, 3)), ("inner", [("offset", "i8")]), ("number", "i4")]
    assert written("padded", np.array((-1, WEIGHTS, (5,), 6), fields)) == [-1, *range(9), 5, 6]
    assert written("padded", {"inner": {"offset": 9}})[-2:] == [9, 4]


@pytest.mark.parametrize(
    ("constants", "message"),
    [
        ({"gain": 1}, "no constant 'gain'. It has 'flag', 'i8', .*'padded'.$"),
        ({"u8": -1}, "'u8' is `uchar`.*0 to 255"),
        ({"i32": 1.5}, "'i32' is `int`.*1.5"),
        ({"f32": [1.0]}, "'f32' is `float`.*list"),
        ({"matrix": np.ones((3, 2))}, r"'matrix' is `float\[2\]\[3\]`.*shape \(3, 2\)"),
        ({"matrix": np.ones(6)}, r"of shape \(2, 3\)"),
        ({"matrix": [[1, 2, 3], [4, 5, "6"]]}, r"'matrix\[1\]\[2\]' is `float`"),
        ({"padded": WEIGHTS}, "'padded' is a struct of tag, weights, inner.offset, number"),
        ({"padded": {"count": 1}}, "'padded' has no member 'count'"),
        ({"padded": {"tag": 200}}, "'padded.tag' is `char`"),
    ],
)
def test_a_wrong_named_constant_is_named(constants, message):
    with pytest.raises(ArgumentError, match=message):
        spirv.specialize(NAMED, constants=constants)


def with_records(*records):
    """A module with the documented record for each (tag, id, name): a short[2] with the default 7, 8."""
    b = Builder()

    def composite(element, values):
        parts = [b.value(Op.Constant, element, each) for each in values]
        return (type_ := b.array(element, len(parts))), b.value(Op.ConstantComposite, type_, *parts)

    for tag, first_id, name in records:
        header = [first_id, ord("i"), 2, 2, 0, 0]
        members = [(b.i8, tag + b"\0"), (b.i32, header), (b.i16, [7, 8]), (b.i8, name + b"\0")]
        types, values = zip(*(composite(*member) for member in members), strict=True)
        record = b.struct(*types)
        b.value(Op.Variable, b.pointer(record, 0), 0, b.value(Op.ConstantComposite, record, *values))
    b.kernel()
    return b


def test_version_1_of_the_record_stays_readable():
    found = with_records((b"l0py.constant.1", 40, b"taps")).reflect().named_constants
    assert found == {"taps": spirv.NamedConstant("taps", (40, 41), (2,), (7, 8), Scalar("int", 2))}


def test_records_from_a_newer_header_or_that_clash_are_refused():
    with pytest.raises(InvalidModuleError, match=r"format '2'.*Upgrade l0py"):
        with_records((b"l0py.constant.2", 0, b"a")).reflect()
    for first_id, name in ((1, b"b"), (2, b"a")):
        with pytest.raises(InvalidModuleError, match="share a name or an id"):
            with_records((b"l0py.constant.1", 0, b"a"), (b"l0py.constant.1", first_id, name)).reflect()


@pytest.fixture
def two_kernels():
    builder = Builder(version=(1, 0))
    builder.kernel(name="free")
    builder.add("modes", Op.ExecutionMode, builder.kernel(name="strict"), ExecutionMode.SubgroupSize, 32)
    return builder


def test_a_sub_group_size_goes_to_the_kernels_that_require_none(two_kernels):
    code = spirv.specialize(bytes(two_kernels), sub_group_size=16)
    free = two_kernels.reflect().kernels["free"]._function
    two_kernels.version = (1, 1)
    two_kernels.sections["capabilities"].insert(0, encode(Op.Capability, 58))
    two_kernels.add("modes", Op.ExecutionMode, free, 35, 16)
    assert code == bytes(two_kernels)
    assert _rewrite.specialize(code, spirv.reflect(code), constants=None, sub_group_sizes={"free": 8}) == code


def test_a_newer_version_is_kept():
    builder = Builder(version=(1, 4))
    builder.kernel(name="a"), builder.kernel(name="b")
    info = spirv.reflect(spirv.specialize(bytes(builder), sub_group_size={"b": 8}))
    assert (info.version, [each.required_sub_group_size for each in info.kernels.values()]) == (
        (1, 4),
        [None, 8],
    )


@pytest.mark.parametrize(
    ("size", "message"),
    [
        (0, "positive integer"),
        (16.0, "positive integer"),
        ({"other": 16}, "'other', but the module has 'free', 'strict'"),
        ({"strict": 16}, "'strict' requires a sub-group size of 32, not 16"),
    ],
)
def test_a_wrong_sub_group_size_is_refused(two_kernels, size, message):
    with pytest.raises(ArgumentError, match=message):
        spirv.specialize(bytes(two_kernels), sub_group_size=size)
