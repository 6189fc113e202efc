import numpy as np
import pytest
from ml_dtypes import bfloat16

from l0py._tuning._compare import Tolerance


def differences(actual, expected, rtol=None, atol=0.0):
    return Tolerance(rtol, atol).differences({"y": actual}, {"y": expected})


@pytest.mark.parametrize(
    ("dtype", "actual", "expected", "tolerances", "same"),
    [
        (np.float32, 1.000001, 1, {}, True),
        (np.float32, 1.0001, 1, {}, False),
        (np.float32, 1.0001, 1, {"rtol": 1e-3}, True),
        (np.float32, 1e-9, 0, {}, False),
        (np.float32, 1e-9, 0, {"atol": 1e-8}, True),
        (np.float64, 1.000001, 1, {}, False),
        (bfloat16, 1.0078125, 1, {}, True),
        (bfloat16, 1.5, 1, {}, False),
        (np.complex64, 1 + 1j, 1 - 1j, {}, False),
        (np.float32, np.nan, np.nan, {}, True),
        (np.float32, np.nan, 1, {"atol": 1e9}, False),
        (np.float32, 1, np.inf, {}, False),
        (np.float32, -np.inf, -np.inf, {}, True),
        (np.int64, 2**62 + 1, 2**62, {"rtol": 0.1}, False),
        (np.int8, -128, 127, {"atol": 1}, False),
        (np.uint8, 4, 5, {"atol": 1}, True),
        (np.bool_, True, False, {}, False),
    ],
)
def test_values_match_only_within_the_tolerance(dtype, actual, expected, tolerances, same):
    assert (not differences(np.array(actual, dtype), np.array(expected, dtype), **tolerances)) == same


def test_difference_says_where_and_by_how_much():
    expected = np.full((3, 4), 2, np.float32)
    actual = expected.copy()
    actual[0, 1], actual[2, 3] = 3, -4
    (found,) = differences(actual, expected)
    assert (found.count, found.max_absolute, found.max_relative, found.worst.index) == (2, 6, 3, (2, 3))
    assert str(found) == "y differs in 2 of 12 values, by up to 6; y[0, 1] is 3.0, not 2.0"


def test_records_are_compared_by_field():
    dtype = np.dtype([("tag", "i1"), ("weight", "f4")], align=True)
    (found,) = differences(np.array([(1, 2.0)], dtype), np.array([(1, 3.0)], dtype))
    assert found.name == "y.weight"
