"""Turns the command line into the macros, group sizes and condition of a sweep."""

import contextlib
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import click

from l0py._compiler._macros import macro_text
from l0py._tuning._trials import Configuration
from l0py.cli import _options
from l0py.cli._arguments import ExpressionNames
from l0py.cli._expressions import Expression
from l0py.spirv import ModuleInfo


def _items(text: str) -> list[str]:
    """Split the text at the commas that are outside brackets."""
    items, depth, start = [], 0, 0
    for index, character in enumerate(text):
        depth += (character in "([{") - (character in ")]}")
        if character == "," and not depth:
            items.append(text[start:index])
            start = index + 1
    return [*items, text[start:]]


def _macro_value(text: str) -> int | str:
    """Return an int if it would print as the same text, so that 010 or 0x10 reach the compiler unchanged."""
    return int(text) if re.fullmatch(r"0|-?[1-9][0-9]{0,19}", text) else text


def macros(fixed: Sequence[str], swept: Sequence[str]) -> tuple[dict[str, Any], dict[str, list[Any]]]:
    """Parse -D and --sweep-define into the fixed macros and the values of the swept ones."""
    defines = {name: _macro_value(macro_text(value)) for name, value in _options.macros(fixed).items()}
    sweeps: dict[str, list[Any]] = {}
    for name, given, values in (text.partition("=") for text in swept):
        if not given:
            raise click.UsageError(f"--sweep-define: {name!r} is not NAME=LIST, such as TILE=8,16.")
        if name in sweeps:
            raise click.UsageError(f"The macro {name} is swept twice.")
        sweeps[name] = [_macro_value(item.strip()) for item in _items(values)]
    return defines, sweeps


def _as_names(defines: Mapping[str, Any]) -> dict[str, object]:
    """The macros' values for use in expressions: a number if the text reads as one, else the text."""
    names: dict[str, object] = dict(defines)
    for name, value in defines.items():
        if isinstance(value, str):
            with contextlib.suppress(ValueError):
                names[name] = float(value)
            with contextlib.suppress(ValueError):
                names[name] = int(value, 0)
    return names


class SweepNames(ExpressionNames):
    """The names that a sweep's expressions can use, which include the macros."""

    def __init__(
        self,
        info: ModuleInfo,
        constants: Mapping[Any, object],
        swept_constants: Sequence[int | str],
        defines: Mapping[str, Any],
        swept_defines: Sequence[str],
    ) -> None:
        super().__init__(info, {**_as_names(defines), **constants}, [*swept_constants, *swept_defines])

    def at(self, configuration: Configuration) -> dict[str, object]:
        return {
            **_as_names(configuration.defines),
            "options": configuration.options,
            **super().at(configuration),
        }


def on_macros(condition: Expression | None, names: Sequence[str]) -> Callable[[Configuration], Any] | None:
    """Return --where as a function if it mentions only these macros, else None.

    Such a condition can rule a configuration out before its kernel is compiled.
    """
    if condition is None or not condition.names or not condition.names.issubset(names):
        return None
    return lambda configuration: condition.value(_as_names(configuration.defines))


def group_sizes(text: str, names: ExpressionNames) -> object:
    """The sizes, or a function of the configuration if they mention a swept constant or macro."""
    sizes = [Expression(item, "--group-sizes") for item in _items(text)]
    whole = Expression(text, "--group-sizes")
    if own := sorted(whole.names & {"group_size", "group_x", "group_y", "group_z"} - names.fixed.keys()):
        raise whole.error(f"mentions {own[0]}, which is the very size that it sets")
    return names.resolve(whole, lambda known: [size.sizes(known) for size in sizes])
