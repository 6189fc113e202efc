"""Compares outputs with expected values, and says where and by how much they differ."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from l0py._errors import ArgumentError

_DEFAULT_RTOL = {2: 1e-2, 4: 1e-5, 8: 1e-12}  # By the size of the floating-point type, in bytes.
_MOST_PLACES = 5


@dataclass(frozen=True)
class Mismatch:
    index: tuple[int, ...]
    actual: Any
    expected: Any


@dataclass(frozen=True)
class Difference:
    """The elements of one output that are beyond the tolerance."""

    name: str
    count: int
    size: int
    max_absolute: float
    max_relative: float
    first: tuple[Mismatch, ...]
    worst: Mismatch

    def __str__(self) -> str:
        mismatch = self.first[0]
        return (
            f"{self.name} differs in {self.count:,} of {self.size:,} values, by up to "
            f"{self.max_absolute:.3g}; {self.name}{list(mismatch.index)} is {mismatch.actual!s}, "
            f"not {mismatch.expected!s}"
        )


@dataclass(frozen=True)
class Tolerance:
    """Floats may differ by `atol + rtol * abs(expected)`, and integers by `atol`. NaN equals NaN."""

    rtol: float | None
    atol: float

    def __post_init__(self) -> None:
        if not (self.atol >= 0 and (self.rtol is None or self.rtol >= 0)):
            raise ArgumentError(f"rtol and atol are from 0 up, but got {self.rtol} and {self.atol}.")

    def differences(
        self, actual: Mapping[str, NDArray[Any]], expected: Mapping[str, NDArray[Any]]
    ) -> list[Difference]:
        return [found for name in expected for found in self._compare(name, actual[name], expected[name])]

    def _compare(self, name: str, actual: NDArray[Any], expected: NDArray[Any]) -> Iterator[Difference]:
        if actual.dtype.names:
            for field in actual.dtype.names:
                yield from self._compare(f"{name}.{field}", actual[field], expected[field])
            return
        actual, expected = np.atleast_1d(actual, expected)
        if actual.dtype.type is np.void:
            return  # A record's padding.
        with np.errstate(all="ignore"):
            places = np.nonzero((actual != expected) & ((actual == actual) | (expected == expected)))
            got, wanted = actual[places], expected[places]
            wide = np.result_type(np.float64, *(np.complex128 for a in (got, wanted) if a.dtype.kind == "c"))
            scale = np.abs(wanted.astype(wide))
            if got.dtype.kind in "iu" and wanted.dtype.kind in "biu":
                # Subtract as integers, because float64 can't tell neighbouring 64-bit integers apart.
                low, high = got.astype(np.uint64), wanted.astype(np.uint64)
                errors = np.where(got > wanted, low - high, high - low).astype(np.float64)
            else:
                errors = np.abs(got.astype(wide) - wanted.astype(wide))
            errors[np.isnan(errors)] = np.inf
            beyond = np.flatnonzero(np.isinf(errors) | (errors > self.atol + self._rtol(got.dtype) * scale))
            relative = np.nan_to_num(errors[beyond] / scale[beyond], nan=np.inf, posinf=np.inf)
        if not beyond.size:
            return

        def mismatch(at: Any) -> Mismatch:
            return Mismatch(tuple(int(axis[at]) for axis in places), got[at], wanted[at])

        worst = beyond[errors[beyond].argmax()]
        first = tuple(map(mismatch, beyond[:_MOST_PLACES]))
        yield Difference(
            name,
            beyond.size,
            actual.size,
            float(errors[worst]),
            float(relative.max()),
            first,
            mismatch(worst),
        )

    def _rtol(self, dtype: np.dtype[Any]) -> float:
        if dtype.kind in "biu":
            return 0.0
        size = dtype.itemsize // (2 if dtype.kind == "c" else 1)
        return _DEFAULT_RTOL.get(size, 0.0) if self.rtol is None else self.rtol
