"""The public Configuration and Trial classes: what a sweep tries, and the result of each try."""

from __future__ import annotations

import reprlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import median
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from l0py._compiler._macros import macro_text
from l0py._text import format_sizes

if TYPE_CHECKING:
    from l0py.properties import KernelProperties


@dataclass(frozen=True, kw_only=True, repr=False)
class Configuration:
    """One way to build and launch a kernel.

    Its fields can be passed to `compile`, `load_module` and `launch`, as the arguments of the same names.
    """

    __module__ = "l0py"

    group_size: tuple[int, int, int]
    sub_group_size: int | None
    """The sub-group size to build with. None leaves it to the kernel or the compiler."""
    constants: Mapping[Any, Any]
    """The fixed constants, and this configuration's value of each swept one."""
    defines: Mapping[str, Any] = field(default_factory=dict)
    """The macros of an OpenCL C source, fixed and swept."""
    options: str = ""
    """The options for the driver's compiler, fixed and swept."""

    def __repr__(self) -> str:
        shown = {k: v for k, v in self.__getstate__().items() if v or k not in ("defines", "options")}
        return f"Configuration({', '.join(f'{name}={value!r}' for name, value in shown.items())})"

    def __getstate__(self) -> dict[str, Any]:
        # A sweep's mappings are read-only views, which can't be pickled.
        return {**vars(self), "constants": dict(self.constants), "defines": dict(self.defines)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for name in ("constants", "defines"):  # Release 0.1.0 had no `defines`.
            vars(self)[name] = MappingProxyType(state.get(name, {}))


@dataclass(frozen=True, kw_only=True)
class Trial:
    """The result of trying one configuration."""

    __module__ = "l0py"

    configuration: Configuration
    status: Literal["ok", "wrong", "failed", "untested"]
    """`ok` if the output is right, and `wrong` if it isn't.

    `failed` means that the kernel can't be built or launched, or that it crashed or hung. `untested` means
    that the driver accepted the launch but executes nothing, as in capture mode.
    """
    reason: str = ""
    """Why the status isn't `ok`."""
    times: tuple[float, ...] = ()
    """The seconds of each timed run. Only a trial that is `ok` has any."""
    properties: KernelProperties | None = None
    """The built kernel's properties, such as its registers and spills. It is None if the build failed."""

    @property
    def seconds(self) -> float | None:
        """The median of `times`, or None if the trial wasn't timed."""
        return median(self.times) if self.times else None


class Swept(NamedTuple):
    """What a sweep varies besides sizes: the keys of constants, the names of macros, and build options."""

    constants: tuple[Any, ...] = ()
    defines: tuple[str, ...] = ()
    options: bool = False


def settings(configuration: Configuration, swept: Swept) -> list[tuple[str, str]]:
    """The configuration's sizes and swept values, as pairs of a column heading and a text."""
    return [
        ("Group", format_sizes(configuration.group_size)),
        ("Sub-group", str(configuration.sub_group_size or "-")),
        *((name, macro_text(configuration.defines[name])) for name in swept.defines),
        *(
            (key if isinstance(key, str) else f"id{key}", _brief(configuration.constants[key]))
            for key in swept.constants
        ),
        *[("options", configuration.options or "-")] * swept.options,
    ]


def phrases(configuration: Configuration, swept: Swept) -> list[str]:
    group, sub_group, *others = settings(configuration, swept)
    sizes = [group, sub_group] if configuration.sub_group_size else [group]
    return [f"{k.lower()} {v}" for k, v in sizes] + [f"{k}={v}" for k, v in others]


def describe(configuration: Configuration, swept: Swept) -> str:
    return ", ".join(phrases(configuration, swept))


def _brief(value: object) -> str:
    return reprlib.repr(value.tolist() if isinstance(value, np.ndarray | np.generic) else value)
