"""Chooses which configuration to try next, when the budget covers only part of the grid.

The search takes a random sample, and then descends from the sample's best place. It bisects along one axis at
a time, and tries the neighbouring group sizes. When neither helps, it steps along two axes at once, which
lets it follow a constraint such as a limit on the product of two tile sizes. At a local minimum, it takes a
new sample and descends from that.

The search sees only indices and costs. Its seed is fixed, so the same costs give the same choices.
"""

import itertools
import math
import random
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

Point: TypeAlias = tuple[int, ...]
Group: TypeAlias = tuple[int, int, int]

# A grid of up to this many points is shuffled, so that none is missed. A larger grid is sampled this many
# times.
_MOST_DRAWS = 100_000
# The first sample takes this fraction of the budget, but at least 1 and at most 10 trials per axis.
_SAMPLE_SHARE, _SAMPLES_PER_AXIS = 0.25, 10
# Every value is tried on an axis of up to this length. Its values may have no order, as in a list of build
# options, and bisection would then be meaningless.
_SHORT_AXIS = 5


class Place(NamedTuple):
    """One configuration: a `point`, with an index on each axis, that selects a build, and a group size."""

    point: Point
    group: Group


_Steps: TypeAlias = Generator[Place, None, Place]


def scattered(shape: Sequence[int], chance: random.Random | None = None) -> Iterator[Point]:
    """Points of a grid in random order: all those of a small one, and `_MOST_DRAWS` of a large one."""
    chance, size = chance or random.Random(0), math.prod(shape)
    if size > _MOST_DRAWS:
        yield from (tuple(map(chance.randrange, shape)) for _ in range(_MOST_DRAWS))
        return
    points = list(itertools.product(*map(range, shape)))
    chance.shuffle(points)
    yield from points


class Search:
    """Iterates over the places to try, skipping any that is already in `costs`.

    Before asking for the next place, the caller adds the last one's cost to `costs`, with infinity for a
    failure. `places` returns the places that exist at a point. `spent` returns the fraction of the budget
    that has been used.
    """

    def __init__(
        self,
        shape: Sequence[int],
        places: Callable[[Point], Collection[Place]],
        costs: Mapping[Place, float],
        spent: Callable[[], float],
    ) -> None:
        self._shape, self._places, self._costs, self._spent = shape, places, costs, spent
        self._axes = [axis for axis, length in enumerate(shape) if length > 1]
        self._chance = random.Random(0)

    def __iter__(self) -> Iterator[Place]:
        return itertools.takewhile(lambda _: not self._is_over(), self._search())

    def _is_over(self) -> bool:
        return bool(self._costs) and self._spent() >= 1

    def _search(self) -> Iterator[Place]:
        if not self._costs:
            # Start with the first value on each axis, since the first output may become the reference.
            yield from itertools.islice(self._places((0,) * len(self._shape)), 1)
        untried, dimensions = self._untried(), len(self._axes) + 1
        while len(self._costs) < dimensions or (
            self._spent() < _SAMPLE_SHARE and len(self._costs) < _SAMPLES_PER_AXIS * dimensions
        ):
            if (place := next(untried, None)) is None:
                return
            yield place
        sample = list(self._costs)
        while not self._is_over():
            if working := [place for place in sample if self._costs[place] < math.inf]:
                yield from self._descend(min(working, key=self._costs.__getitem__))
            sample = []
            for place in itertools.islice(untried, dimensions):
                sample.append(place)
                yield place
            if not sample:
                return

    def _untried(self) -> Iterator[Place]:
        """Yield untried places at random, until a whole pass over the grid finds none."""
        found = True
        while found:
            found = False
            for point in scattered(self._shape, self._chance):
                if self._is_over():
                    return
                if places := [place for place in self._places(point) if place not in self._costs]:
                    found = True
                    yield self._chance.choice(places)

    def _descend(self, best: Place) -> Iterator[Place]:
        start = None
        while best != start and not self._is_over():
            start = best
            for axis in self._chance.sample(self._axes, len(self._axes)):
                best = yield from self._along(best, axis)
            best = yield from self._among_groups(best)
            if best == start:
                best = yield from self._diagonally(best)

    def _better(self, best: Place, other: Place | None) -> _Steps:
        """Try `other` if it is new, and return the cheaper of the two."""
        if other is None:
            return best
        if other not in self._costs:
            yield other
        return other if self._costs[other] < self._costs[best] else best

    def _moved(self, place: Place, indices: Mapping[int, int]) -> Place | None:
        """Move `place` to these indices, given by axis, with the nearest group size that exists there."""
        point = tuple(indices.get(axis, min(i, self._shape[axis] - 1)) for axis, i in enumerate(place.point))
        if not all(0 <= index < length for index, length in zip(point, self._shape, strict=True)):
            return None
        return min(self._places(point), key=lambda other: sum(_octaves(place, other)), default=None)

    def _along(self, best: Place, axis: int) -> _Steps:
        length = self._shape[axis]
        if length <= _SHORT_AXIS:
            for index in range(length):
                best = yield from self._better(best, self._moved(best, {axis: index}))
            return best
        # Assuming that the cost has one minimum along this axis, it lies between `low` and `high`. So does
        # `at`, the best index so far.
        low, at, high = -1, min(best.point[axis], length - 1), length
        while high - low > 2:
            index = (low + at + 1) // 2 if at - low > high - at else (at + high) // 2
            found = yield from self._better(best, self._moved(best, {axis: index}))
            if found != best:
                low, high = (low, at) if index < at else (at, high)
                best, at = found, index
            else:
                low, high = (index, high) if index < at else (low, index)
        return best

    def _among_groups(self, best: Place) -> _Steps:
        """Keep moving to a neighbouring group size while that lowers the cost.

        The neighbours are the two nearest sizes, and all whose sides are at most halved or doubled.
        """
        start = None
        while best != start:
            start = best
            others = sorted(self._places(best.point), key=lambda other: sum(_octaves(best, other)))
            for rank, other in enumerate(others):
                if best == start and (rank <= 2 or max(_octaves(start, other)) <= 1):
                    best = yield from self._better(best, other)
        return best

    def _diagonally(self, best: Place) -> _Steps:
        steps = list(itertools.product(itertools.combinations(self._axes, 2), (-1, 1), (-1, 1)))
        self._chance.shuffle(steps)
        for (first, second), one, other in steps:
            indices = {first: best.point[first] + one, second: best.point[second] + other}
            found = yield from self._better(best, self._moved(best, indices))
            if found != best:
                return found
        return best


def _octaves(one: Place, other: Place) -> list[float]:
    """The number of doublings between two group sizes, along x, y and z."""
    return [abs(math.log2(a / b)) for a, b in zip(one.group, other.group, strict=True)]
