"""Interleaved timing, and what a benchmark reports."""

from __future__ import annotations

import gc
import os
import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from statistics import median, quantiles
from time import perf_counter

Trial = Callable[[], float]
"""Does some work, and returns the seconds that one unit of it took."""


class MismatchError(Exception):
    """A contestant's result is wrong, so its time would mean nothing."""


def require(right: object, who: str) -> None:
    if not right:
        raise MismatchError(f"{who} gave a wrong result.")


def executes() -> bool:
    """False in capture mode."""
    return not os.environ.get("L0PY_STACK", "").startswith("intel")


@dataclass(frozen=True)
class Plan:
    quick: bool = False
    """Tiny sizes and two rounds: every result is checked, and the times mean nothing."""
    extras: bool = True
    """Include dpctl and SciPy, from the `peers` extra."""

    def size(self, full: int, quick: int) -> int:
        return quick if self.quick else full

    def rounds(self, full: int) -> int:
        return self.size(full, 2)


@dataclass(frozen=True)
class Series:
    """Seconds per unit, one figure a round. With `nbytes`, series are compared per byte."""

    name: str
    seconds: list[float]
    nbytes: int | None = None

    @property
    def median(self) -> float:
        return median(self.seconds)

    @property
    def spread(self) -> float:
        """Half the interquartile range, as a fraction of the median."""
        low, middle, high = quantiles(self.seconds, method="inclusive")
        return (high - low) / 2 / middle

    def over(self, other: Series) -> float:
        """How many times as long this takes. Pairing by round cancels drift in the machine's speed."""
        ratio = median(own / theirs for own, theirs in zip(self.seconds, other.seconds, strict=True))
        return ratio * other.nbytes / self.nbytes if self.nbytes and other.nbytes else ratio


@dataclass(frozen=True)
class Verdict:
    target: str
    reached: str
    met: bool


@dataclass
class Result:
    """One comparison. Its first series is l0py's, which the others' ratios refer to."""

    title: str
    series: dict[str, Series]
    verdicts: list[Verdict] = field(default_factory=list)

    @property
    def own(self) -> Series:
        return next(iter(self.series.values()))

    def fastest(self, *names: str) -> str:
        return min(names, key=lambda name: self.series[name].over(self.own))

    def at_most(self, limit: float, peer: str) -> Result:
        ratio = self.own.over(self.series[peer])
        self.verdicts.append(
            Verdict(f"at most {limit:g} x the time of {peer}", f"{ratio:.2f}", ratio <= limit)
        )
        return self

    def as_fast(self, factor: float, peer: str) -> Result:
        ratio = self.series[peer].over(self.own)
        self.verdicts.append(
            Verdict(f"at least {factor:g} x the speed of {peer}", f"{ratio:.2f}", ratio >= factor)
        )
        return self


def timed(work: Callable[[], object], units: int = 1, *, then: Callable[[], object] | None = None) -> Trial:
    """A trial of `work`, which does `units` of them. `then` follows it, untimed."""

    def trial() -> float:
        start = perf_counter()
        work()
        seconds = perf_counter() - start
        if then:
            then()
        return seconds / units

    return trial


def steady(work: Callable[[], object], repeats: int = 1) -> Trial:
    """The median of some runs after an untimed one, in which the last contestant's threads stop spinning."""
    once = timed(work)

    def trial() -> float:
        work()
        return median(once() for _ in range(repeats))

    return trial


def interleave(
    title: str,
    trials: Mapping[str, Trial],
    rounds: int,
    nbytes: Mapping[str, int] | None = None,
    *,
    warm_up: bool = True,
) -> Result:
    """Runs every trial once a round, in a new order each time, so that none always follows another."""
    seconds: dict[str, list[float]] = {name: [] for name in trials}
    order = random.Random(0)
    for trial in trials.values() if warm_up else ():
        trial()
    # The collector stays on, as it is for users, but needn't walk what the set-up left behind.
    gc.collect()
    gc.freeze()
    try:
        for _ in range(rounds):
            for name in order.sample(list(trials), len(trials)):
                seconds[name].append(trials[name]())
    finally:
        gc.unfreeze()
    return Result(title, {name: Series(name, seconds[name], (nbytes or {}).get(name)) for name in trials})
