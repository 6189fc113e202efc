"""The configurations of a sweep. They are generated one build at a time, so the grid can be of any size."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any, NoReturn, TypeAlias, TypeVar, cast

from l0py._errors import ArgumentError
from l0py._tuning._encoding import canonical
from l0py._tuning._search import Group, Place, Point, scattered
from l0py._tuning._source import Compiled, KernelSource
from l0py._tuning._trials import Configuration, Swept
from l0py.core.device._device import Device
from l0py.core.memory._elements import checked_indices
from l0py.spirv import Signature

Sizes: TypeAlias = int | Sequence[int]
Extent: TypeAlias = Sizes | Callable[[Configuration], Sizes]
GroupSizes: TypeAlias = Iterable[Sizes] | Callable[[Configuration], Iterable[Sizes]]
Condition: TypeAlias = Callable[[Configuration], bool]

MOST_VALUES = 100_000
MOST_COMBINATIONS = 10_000_000
# The range of work-group sizes, in work-items, that is tried unless the caller lists the sizes.
_SMALLEST, _LARGEST = 16, 1024
# If the first this many sets of macros all fail to compile, assume that the source itself is broken.
_MOST_FIRST_COMPILES = 20
_T = TypeVar("_T")


def triple(sizes: Sizes, role: str) -> tuple[int, int, int]:
    sides = checked_indices(sizes, role)
    if not 1 <= len(sides) <= 3 or not all(sides):
        raise ArgumentError(f"{role} is one to three integers from 1 up, x first, but got {sizes!r}.")
    x, y, z = (*sides, 1, 1)[:3]
    return x, y, z


def choices(values: Iterable[_T], role: str) -> list[_T]:
    is_list = isinstance(values, Iterable) and not isinstance(values, str | bytes)
    listed = list(itertools.islice(values, MOST_VALUES + 1)) if is_list else []
    if not listed:
        raise ArgumentError(f"{role} is a list of one or more values to try, but got {values!r}.")
    if len(listed) > MOST_VALUES:
        raise ArgumentError(f"{role} has more than {MOST_VALUES:,} values, which is the limit. Take fewer.")
    return listed


class Settings:
    """A sweep's constants, or its macros: the fixed values, and the list of values of each swept one."""

    def __init__(
        self, kind: str, fixed: Mapping[Any, Any] | None, swept: Mapping[Any, Iterable[Any]] | None
    ) -> None:
        for given in (fixed, swept):
            if given and not isinstance(given, Mapping):
                raise ArgumentError(f"{kind.capitalize()}s go in a dict by name, but got {given!r}.")
        self.fixed = dict(fixed or {})
        self.swept = {key: choices(values, f"The sweep of {key!r}") for key, values in (swept or {}).items()}
        for key in self.fixed.keys() & self.swept.keys():
            raise ArgumentError(f"The {kind} {key!r} is both fixed and swept. Give it once.")
        self.shape = tuple(map(len, self.swept.values()))

    def at(self, point: Point) -> Mapping[Any, Any]:
        chosen = {key: values[index] for (key, values), index in zip(self.swept.items(), point, strict=True)}
        return MappingProxyType(self.fixed | chosen)


class _NotKnownYet(BaseException):
    """Aborts a call of `where` that reads more than the macros, before the rest is known.

    It is a BaseException, so that an `except Exception` in the user's function doesn't catch it.
    """


class _MacrosOnly:
    def __init__(self, defines: Mapping[str, Any]) -> None:
        self.defines = defines

    def __getattr__(self, name: str) -> NoReturn:
        raise _NotKnownYet


def _may_accept(where: Condition | None, defines: Mapping[str, Any]) -> bool:
    """Return False if `where` rejects these macros whatever the sizes are, to avoid compiling them.

    The sizes can depend on the compiled kernel, so they aren't known yet.
    """
    if where and defines:
        with contextlib.suppress(_NotKnownYet):
            return bool(where(cast("Configuration", _MacrosOnly(defines))))
    return True


def first_module(source: KernelSource, macros: Settings, where: Condition | None) -> Compiled:
    """Compile any one module of the sweep, to learn the kernel's name and parameters."""
    points = itertools.chain([(0,) * len(macros.shape)], scattered(macros.shape))
    sets = (defines for defines in map(macros.at, points) if _may_accept(where, defines))
    return source.first_compiled(itertools.islice(sets, _MOST_FIRST_COMPILES))


class Space:
    """The grid of configurations.

    A point in it selects one build. It has an index for each swept macro, then for the options, the sub-group
    size and each swept constant. With `exact`, the default group sizes must divide `extent`.
    """

    def __init__(
        self,
        device: Device,
        source: KernelSource,
        *,
        extent: Extent,
        exact: bool,
        macros: Settings,
        constants: Settings,
        options: str = "",
        sweep_options: Iterable[str] | None = None,
        group_sizes: GroupSizes | None = None,
        sub_group_sizes: Iterable[int | None] | None = None,
        where: Condition | None = None,
    ) -> None:
        self._device, self._source, self._extent, self._exact = device, source, extent, exact
        self._macros, self._constants, self._where = macros, constants, where
        self.swept = Swept(tuple(constants.swept), tuple(macros.swept), sweep_options is not None)
        extras = [""] if sweep_options is None else choices(sweep_options, "sweep_options")
        for each in (options, *extras):
            if not isinstance(each, str):
                raise ArgumentError(f'Options are one string, such as "-ze-opt-disable", but got {each!r}.')
        self._options = [f"{options} {extra}".strip() for extra in extras]
        self._groups = group_sizes if group_sizes is None or callable(group_sizes) else _listed(group_sizes)
        self._any_sub_group = sub_group_sizes is None
        self._sub_groups: list[int | None] = list(
            (device.sub_group_sizes or [None])
            if sub_group_sizes is None
            else dict.fromkeys(choices(sub_group_sizes, "sub_group_sizes"))
        )
        self.signature = first_module(source, macros, where).signature
        if self._any_sub_group and not macros.swept and not _is_free(self.signature):
            self._sub_groups = [None]
        self.shape = (*macros.shape, len(self._options), len(self._sub_groups), *constants.shape)
        if self._any_sub_group and None not in self._sub_groups:
            # Add None beyond the end of the axis, where no sweep reaches it directly. It is used for the sets
            # of macros with which the kernel requires a sub-group size of its own.
            self._sub_groups.append(None)
        self.at = functools.lru_cache(1024)(self._configurations)

    def check_size(self) -> None:
        """Refuse a grid that is too large to try in full."""
        size = math.prod(self.shape) * (len(self._groups) if isinstance(self._groups, list) else 1)
        if size > MOST_COMBINATIONS:
            count = f"{size:,}" if size < 10**18 else f"about 1e{math.log10(size):.0f}"
            raise ArgumentError(
                f"The sweep has {count} combinations, and the limit without a budget is "
                f"{MOST_COMBINATIONS:,}. Sweep fewer values, or set max_trials or max_seconds "
                "(--max-trials, --max-seconds)."
            )

    def points(self) -> Iterator[Point]:
        return itertools.product(*map(range, self.shape))

    def compile_ahead(self, points: Sequence[Point]) -> None:
        sets = (self._macros.at(point[: len(self._macros.shape)]) for point in points)
        self._source.compile_ahead([defines for defines in sets if _may_accept(self._where, defines)])

    def _build_at(self, point: Point) -> Configuration:
        count = len(self._macros.shape)
        return Configuration(
            group_size=(1, 1, 1),
            sub_group_size=self._sub_groups[point[count + 1]],
            constants=self._constants.at(point[count + 2 :]),
            defines=self._macros.at(point[:count]),
            options=self._options[point[count]],
        )

    def _configurations(self, point: Point) -> dict[Place, Configuration]:
        """The configurations at a point that `where` accepts.

        If the macros don't compile, only one is kept, so that the error makes a single failed trial.
        """
        build, axis = self._build_at(point), len(self._macros.shape) + 1
        if not _may_accept(self._where, build.defines):
            return {}
        module = self._source.compiled(build.defines)
        signature = module.signature if isinstance(module, Compiled) else self.signature
        if self._any_sub_group and not (isinstance(module, Compiled) and _is_free(signature)):
            point = (*point[:axis], self._sub_groups.index(None), *point[axis + 1 :])
            build = self._build_at(point)
        batch = filter(self._where, self._with_groups(build, signature))
        kept = itertools.islice(batch, None if isinstance(module, Compiled) else 1)
        return {Place(point, each.group_size): each for each in kept}

    def _with_groups(self, build: Configuration, signature: Signature) -> list[Configuration]:
        extent, groups = self._extent, self._groups
        if callable(groups):
            groups = _listed(groups(build))
        elif groups is None and signature.required_group_size:
            groups = [signature.required_group_size]
        elif groups is None and not callable(extent):
            groups = _usual_groups(self._device, signature, extent, self._exact)
        elif groups is None and callable(extent):
            usual = _usual_groups(self._device, signature, extent(build), False)
            batch = [replace(build, group_size=group) for group in usual]
            dividing = [each for each in batch if self._exact and _divides(each.group_size, extent(each))]
            return dividing or batch
        return [replace(build, group_size=group) for group in groups or ()]

    def find(self, stored: Configuration) -> Iterator[tuple[Place, Configuration]]:
        """Yield the places in this space of a configuration from a results file, without compiling.

        There are several if the same value is listed twice on an axis.
        """
        values = [
            *(stored.defines.get(name) for name in self._macros.swept),
            stored.options,
            stored.sub_group_size,
            *(stored.constants.get(key) for key in self._constants.swept),
        ]
        indices = (axis.get(canonical(value), ()) for axis, value in zip(self._indices, values, strict=True))
        for point in itertools.product(*indices):
            build = self._build_at(point)
            found = replace(build, group_size=stored.group_size)
            if self._where and not self._where(found):
                return
            groups = _listed(self._groups(build)) if callable(self._groups) else self._groups
            if not groups or found.group_size in groups:
                yield Place(point, found.group_size), found

    @functools.cached_property
    def _indices(self) -> list[dict[str, list[int]]]:
        axes = [
            *self._macros.swept.values(),
            self._options,
            self._sub_groups,
            *self._constants.swept.values(),
        ]
        return list(map(_positions, axes))


def _positions(values: Iterable[object]) -> dict[str, list[int]]:
    positions: dict[str, list[int]] = {}
    for index, value in enumerate(values):
        positions.setdefault(canonical(value), []).append(index)
    return positions


def _is_free(signature: Signature) -> bool:
    """Whether the kernel can be built with any sub-group size."""
    return not signature.required_sub_group_size and not signature.esimd


def _listed(group_sizes: Iterable[Sizes]) -> list[Group]:
    return list(dict.fromkeys(triple(size, "A group size") for size in choices(group_sizes, "group_sizes")))


def _divides(group: Sequence[int], extent: Sizes) -> bool:
    return not any(total % side for total, side in zip(triple(extent, "global_size"), group, strict=True))


def _usual_groups(device: Device, signature: Signature, extent: Sizes, exact: bool) -> list[Group]:
    """The default group sizes: powers of two on each axis of the launch.

    If groups must divide an axis that is not a multiple of 32, all of its divisors are tried.
    """
    largest = min(_LARGEST, device.max_group_size)
    rank = len(checked_indices(extent, "The launch's size"))
    totals = triple(extent, "The launch's size")[:rank]
    shape, declared = device.compute_properties.max_group_shape, signature.max_group_shape
    axes = []
    for total, most in zip(totals, map(min, shape, declared or shape), strict=False):
        sides = [side for side in range(1, min(most, largest) + 1) if not exact or total % side == 0]
        axes.append(sides if exact and total % 32 else [side for side in sides if side.bit_count() == 1])
    fitting = [group for group in itertools.product(*axes) if math.prod(group) <= largest]
    smallest = min(_SMALLEST, max(map(math.prod, fitting)))
    groups = [triple(group, "A group size") for group in fitting if math.prod(group) >= smallest]
    groups.sort(key=lambda group: (math.prod(group), group[::-1]))
    if declared and (not exact or _divides(declared, extent)):
        # Put the declared size first. A Triton kernel is correct only at that size, and the first
        # configuration's output may become the reference.
        return list(dict.fromkeys([declared, *groups]))
    return groups
