"""Numbers, tuples and sizes on the command line, which may be arithmetic on named values."""

import ast
import math
import re
from collections.abc import Mapping
from typing import Any

import click
from simpleeval import EvalWithCompoundTypes, InvalidExpression  # type: ignore[import-untyped]

_WORDS = {"true": True, "false": False, "null": None, "inf": math.inf, "nan": math.nan}
_FUNCTIONS = {"min": min, "max": max, "ceil": math.ceil}


class Expression:
    """`role` names the option or the parameter in an error."""

    def __init__(self, text: str, role: str) -> None:
        self.text, self.role = text, role
        try:
            # 16x8 is a tuple, and 0x10 a number.
            self._source = re.sub(
                r"\b[1-9]\d*(x\d+)+\b", lambda m: f"({m[0].replace('x', ',')})", text.strip()
            )
            tree = ast.parse(self._source, mode="eval")
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise self.error("is not a number, a list such as 5,4, or arithmetic such as n/4") from None
        self.names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
        self.names -= _WORDS.keys() | _FUNCTIONS.keys()

    def error(self, problem: str) -> click.UsageError:
        return click.UsageError(f"{self.role}: {self.text!r} {problem}.")

    def value(self, names: Mapping[str, object]) -> Any:
        for name in sorted(self.names - names.keys()):
            known = f". Known names: {', '.join(names)}" if names else ""
            if all(side.isdecimal() or side in names for side in name.split("x")):
                raise self.error(f"has an x beside a name. Write {name.replace('x', ',')}")
            raise self.error(f"is not a number, and {name} is no name that has one{known}")
        try:
            return EvalWithCompoundTypes(names={**_WORDS, **names}, functions=dict(_FUNCTIONS)).eval(
                self._source
            )
        except (InvalidExpression, ArithmeticError, LookupError, TypeError, ValueError) as error:
            raise self.error(f"can't be worked out: {error}") from None

    def items(self, names: Mapping[str, object]) -> list[Any]:
        value = self.value(names)
        return list(value) if isinstance(value, tuple | list) else [value]

    def sizes(self, names: Mapping[str, object]) -> tuple[int, ...]:
        """Whole numbers from 1 up. A quotient is rounded up."""
        items = self.items(names)
        if not items or not all(isinstance(item, int | float) and 0 < item < 1 << 63 for item in items):
            raise self.error("is not a size. Expected numbers from 1 up, such as 1024 or 16x8")
        return tuple(map(math.ceil, items))
