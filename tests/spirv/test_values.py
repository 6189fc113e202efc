"""An argument reaches the kernel with its value, or is refused."""

import ctypes
import math
import struct

import ml_dtypes
import numpy as np
import pytest

from l0py._errors import ArgumentError
from l0py.spirv._values import pack_argument
from tests.spirv.builder import parameter

BUFFER = object()
INT = parameter(lambda b: b.i32, "int")
UINT = parameter(lambda b: b.i32, "uint")
SHORT = parameter(lambda b: b.i16)
HALF = parameter(lambda b: b.f16)
FLOAT = parameter(lambda b: b.f32)
BFLOAT = parameter(lambda b: b.i16, "bfloat16")
FLOAT3 = parameter(lambda b: b.vector(b.f32, 3))
FLOAT4 = parameter(lambda b: b.vector(b.f32, 4))
UCHAR16 = parameter(lambda b: b.vector(b.i8, 16), "uchar16")
ID = parameter(lambda b: b.struct(b.struct(b.array(b.i64, 1))), alignment=8)
MIXED = parameter(lambda b: b.struct(b.i8, b.array(b.f32, 2), b.i16), alignment=4)
ALIGNED = parameter(lambda b: b.struct(b.i32, b.array(b.i8, 12)), alignment=16)
TEXT = parameter(lambda b: b.struct(b.i32, b.array(b.i8, 12)), alignment=4)
SPAN = parameter(lambda b: b.struct(b.pointer(b.f32), b.i64), alignment=8)
UNION = parameter(lambda b: b.name(b.struct(b.f32), "union.bits"), alignment=4)
MIXED_BYTES = struct.pack("<b3x2fh2x", 1, 2, 3, -4)
MIXED_FIELDS = [("a", "i1"), ("b", "f4", 2), ("c", "i2")]


def pack(parameter, value):
    return pack_argument(parameter, value, lambda item: 0x1000 if item is BUFFER else None)


def c_struct(*fields, base=ctypes.Structure):
    return type("Struct", (base,), {"_fields_": fields})


C_FIELDS = (("a", ctypes.c_int8), ("b", ctypes.c_float * 2), ("c", ctypes.c_int16))
CASES = [
    (INT, -(2**31), "i", -(2**31)),
    (INT, np.uint64(7), "i", 7),
    (INT, np.array(7), "i", 7),
    (INT, np.True_, "i", 1),
    (UINT, 2**32 - 1, "I", 2**32 - 1),
    (SHORT, -1, "h", -1),
    (SHORT, 65535, "H", 65535),
    (SHORT, ml_dtypes.bfloat16(1), "H", 0x3F80),
    (FLOAT, 3, "f", 3),
    (FLOAT, ml_dtypes.bfloat16(1.5), "f", 1.5),
    (FLOAT, -math.inf, "f", -math.inf),
    (FLOAT, 3.4028235e38, "I", 0x7F7FFFFF),
    (HALF, np.float64(0.5), "e", 0.5),
    (BFLOAT, 1 + 2**-8 + 2**-40, "H", 0x3F81),
    (BFLOAT, -1e-50, "H", 0x8000),
    (BFLOAT, math.nan, "H", 0x7FC0),
    (FLOAT3, (1, 2, 3), "3f4x", 1, 2, 3),
    (FLOAT3, np.array([1, 2, 3, 4], ">f4"), "4f", 1, 2, 3, 4),
    (FLOAT4, np.arange(4), "4f", 0, 1, 2, 3),
    (FLOAT4, np.arange(4, dtype=np.int32), "4f", 0, 1, 2, 3),
    (FLOAT4, np.arange(4, dtype=">f4").reshape(2, 2).T, "4f", 0, 2, 1, 3),
    (FLOAT4, memoryview(np.arange(4, dtype=np.int32)), "4f", 0, 1, 2, 3),
    (FLOAT4, range(4), "4f", 0, 1, 2, 3),
    (ID, 5, "Q", 5),
    (ID, [[5]], "Q", 5),
    (ALIGNED, 5, "i12x", 5),
    (ALIGNED, np.array((5,), {"names": ["a"], "formats": ["i8"], "itemsize": 16}), "i12x", 5),
    (ALIGNED, np.array((5, b""), [("a", "i4"), ("padding", "V12")]), "i12x", 5),
    (TEXT, (5, [1] * 12), "i12B", 5, *[1] * 12),
    (SPAN, (BUFFER, 3), "2Q", 0x1000, 3),
    (SPAN, (None, BUFFER), "2Q", 0, 0x1000),
    (SPAN, c_struct(("p", ctypes.c_void_p), ("n", ctypes.c_int64))(8, 3), "2Q", 8, 3),
    (SPAN, c_struct(("p", ctypes.POINTER(ctypes.c_float)), ("n", ctypes.c_int64))(None, 3), "2Q", 0, 3),
    (UNION, np.array((7,), [("i", "i4")]), "i", 7),
    (UNION, c_struct(("f", ctypes.c_float), ("i", ctypes.c_int), base=ctypes.Union)(i=7), "i", 7),
]


@pytest.mark.parametrize("case", CASES)
def test_a_value_is_converted_to_the_declared_type(case):
    declared, value, layout, *numbers = case
    assert pack(declared, value) == struct.pack("<" + layout, *numbers)


@pytest.mark.parametrize(
    "value",
    [
        (1, (2, 3), -4),
        [1, np.array([2.0, 3.0]), -4],
        MIXED_BYTES,
        np.frombuffer(MIXED_BYTES, np.uint8),
        np.array((1, (2, 3), -4), MIXED_FIELDS)[()],
        np.array([(1, (2, 3), -4)], np.dtype(MIXED_FIELDS, align=True).newbyteorder(">")),
        c_struct(*C_FIELDS)(1, (2, 3), -4),
        c_struct(*C_FIELDS, base=ctypes.BigEndianStructure)(1, (2, 3), -4),
    ],
)
def test_every_spelling_of_a_struct_gives_the_same_bytes(value):
    assert pack(MIXED, value) == MIXED_BYTES


def test_bfloat16_rounds_like_ml_dtypes():
    rng = np.random.default_rng(0)
    bits = rng.integers(0, 0x7F7F0000, 3000, dtype=np.uint32)
    bits[:1000] = bits[:1000] & 0xFFFF0000 | 0x8000
    bits[1000:1500] &= 0x007FFFFF
    floats = (bits | rng.integers(0, 2, 3000, dtype=np.uint32) << 31).view(np.float32)
    assert b"".join(pack(BFLOAT, each) for each in floats) == floats.astype(ml_dtypes.bfloat16).tobytes()


LOOP = []
LOOP.append(LOOP)


@pytest.mark.parametrize(
    ("declared", "value", "message"),
    [
        (INT, 2.5, "^is `int`, but got the float 2.5. Pass an integer"),
        (INT, np.float32(2), "float32 2.0"),
        (INT, ml_dtypes.bfloat16(2), "bfloat16 2"),
        (INT, 2**31, "out of its range, -2147483648 to 2147483647"),
        pytest.param(INT, 10**5000, "out of its range", id="enormous"),
        (INT, None, "got None"),
        (INT, (1,), "tuple"),
        (INT, np.array([1]), r"array of shape \(1,\)"),
        (UINT, -1, "0 to 4294967295"),
        (SHORT, 65536, "-32768 to 65535"),
        (FLOAT, 1e39, "would become infinite"),
        (FLOAT, 10**400, "would become infinite"),
        (FLOAT, "1.5", "Pass a real number"),
        (FLOAT, np.complex64(1), "Pass a real number"),
        (HALF, 65520, "would become infinite"),
        (BFLOAT, 3.4e38, "would become infinite"),
        (BFLOAT, np.uint16(0x3F80), "a number or its bits"),
        (FLOAT4, 1.0, r"1 value\. Pass 4 \(4 x float\), or exactly 16 bytes"),
        (FLOAT4, np.ones(2, np.int64), "int64 data of shape"),
        (FLOAT4, np.ones(2), "float64 data of shape"),
        (FLOAT4, np.broadcast_to(1.0, 1 << 40), "more than 4 values"),
        (FLOAT4, range(1 << 40), "more than 4 values"),
        (FLOAT4, bytes(12), "12 bytes. Pass exactly 16"),
        (FLOAT4, LOOP, "contains itself"),
        (FLOAT4, "abcd", "str"),
        (UCHAR16, np.ones(4, np.int32), "Pass 16"),
        (MIXED, (1, 2, 3, 4.5), r"value 3 \(`short`, at byte 12\).*4\.5"),
        (TEXT, 5, "Pass 13"),
        (SPAN, (1.5, 3), "Pass a Buffer, an address or None"),
        (SPAN, (None, None), "got None"),
    ],
)
def test_a_value_that_would_change_is_refused(declared, value, message):
    with pytest.raises(ArgumentError, match=message):
        pack(declared, value)


def wrapper(name):
    return parameter(lambda b: b.name(b.struct(b.i16), name), alignment=2)


SYCL_BFLOAT = wrapper("class.sycl::_V1::ext::oneapi::bfloat16")


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("class.sycl::_V1::ext::oneapi::bfloat16", ml_dtypes.bfloat16),
        ("struct.c10::BFloat16.12", ml_dtypes.bfloat16),
        ("class.sycl::_V1::detail::half_impl::half", np.float16),
        ("struct.c10::Half", np.float16),
    ],
)
@pytest.mark.parametrize("value", [2, 2.0, (2,), np.int32(2), np.float16(2), ml_dtypes.bfloat16(2)], ids=repr)
def test_a_number_for_a_wrapped_float_is_converted(name, dtype, value):
    assert pack(wrapper(name), value) == dtype(2).tobytes()


@pytest.mark.parametrize("value", [200, 255, 1024, -128, -1024, 1 << 16])
def test_an_integer_that_would_make_no_sense_as_bits_is_a_number(value):
    assert pack(SYCL_BFLOAT, value) == ml_dtypes.bfloat16(value).tobytes()


def test_a_wrapped_float_takes_bits_only_where_they_are_plainly_bits():
    two = ml_dtypes.bfloat16(2).tobytes()
    for bits in (two, np.uint16([0x4000]), np.array((0x4000,), [("value", "u2")])):
        assert pack(SYCL_BFLOAT, bits) == two
    with pytest.warns(RuntimeWarning, match="is taken as the bits of a bfloat16"):
        assert pack(SYCL_BFLOAT, np.uint16(0x4000)) == two
    with pytest.raises(ArgumentError, match=r"Pass 16384.0 for the number, or np.uint16\(\[16384\]\)"):
        pack(SYCL_BFLOAT, 0x4000)


def test_a_wrapped_float_is_found_inside_a_struct():
    captures = parameter(
        lambda b: b.struct(b.array(b.name(b.struct(b.i16), "struct.Half"), 2), b.i32), alignment=4
    )
    assert pack(captures, ([1, 0.5], 7)) == struct.pack("<2ei", 1, 0.5, 7)


@pytest.mark.parametrize("name", ["struct.behalf", "struct.counter", "struct.half_open"])
def test_another_struct_of_one_short_takes_an_integer(name):
    assert pack(wrapper(name), 2) == struct.pack("<h", 2)


@pytest.mark.parametrize(
    "value", [1 + 2j, np.complex64(1 + 2j), np.array(1 + 2j), np.complex64([1 + 2j])], ids=repr
)
def test_a_complex_number_fills_two_floats(value):
    assert pack(parameter(lambda b: b.vector(b.f32, 2)), value) == struct.pack("<2f", 1, 2)
    assert pack(parameter(lambda b: b.vector(b.f64, 2)), value) == struct.pack("<2d", 1, 2)
    assert pack(FLOAT4, (value, value)) == struct.pack("<4f", 1, 2, 1, 2)
    for other in (FLOAT, FLOAT4, parameter(lambda b: b.vector(b.i32, 2))):
        with pytest.raises(ArgumentError):
            pack(other, value)


@pytest.mark.parametrize(
    ("make", "members"),
    [
        (
            lambda b: b.array(b.struct(b.f32, b.array(b.i32, 2), b.f32), 2),
            "float, 2 x int, 2 x float, 2 x int, float",
        ),
        (lambda b: b.array(b.struct(b.f32, b.i32), 6), ", ".join(["float, int"] * 6)),
        (lambda b: b.array(b.struct(b.f32, b.i32), 7), "float, int, " * 6 + "..."),
        (lambda b: b.struct(b.i32, b.array(b.f32, 0), b.i32, b.array(b.i8, 8)), "2 x int"),
    ],
)
def test_a_refusal_lists_the_members(make, members):
    with pytest.raises(ArgumentError) as caught:
        pack(parameter(make, alignment=16), 1)
    assert f"({members})" in str(caught.value)
