"""Numbers, tuples and sizes on the command line, which may be arithmetic on named values."""

import ast
import math
import re
import textwrap
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import click
from simpleeval import EvalWithCompoundTypes, InvalidExpression  # type: ignore[import-untyped]

MAX_LENGTH = 1 << 17
MAX_NESTING = 450
MAX_BITS = 4096
MAX_VALUES = 1 << 20

_WORDS = {"true": True, "false": False, "null": None, "inf": math.inf, "nan": math.nan}
_FUNCTIONS = {"min": min, "max": max, "ceil": math.ceil}
_ATTRIBUTES = {"real", "imag", "bit_length", "bit_count"}
_NOT_ARITHMETIC = (ast.JoinedStr, ast.comprehension)
_CHECKED_NODES = (
    *(ast.Constant, ast.Tuple, ast.List, ast.Dict, ast.Set),
    *(ast.Subscript, ast.Call, ast.BoolOp, ast.IfExp),
)
_TOO_DEEP = (
    f"is nested too deeply. The limits are {MAX_NESTING} operations and 200 brackets, one within another"
)
_TOO_LARGE = f"it reaches a number of more than {MAX_BITS:,} bits, which is the limit"


def quoted(text: str) -> str:
    """Quote the user's text for a message, leaving out the middle if it is long."""
    return repr(text if len(text) <= 80 else f"{text[:50]}...{text[-20:]}")


class Expression:
    """An arithmetic expression from the command line. `role` names its option or parameter in errors."""

    def __init__(self, text: str, role: str) -> None:
        self.text, self.role = text, role
        if len(text) > MAX_LENGTH:
            raise self.error(f"is longer than the limit of {MAX_LENGTH:,} characters. Use a .npy file")
        # Rewrite 16x8 as the tuple (16,8), but leave the hexadecimal 0x10 alone.
        source = re.sub(r"\b[1-9]\d*(x\d+)+\b", lambda m: f"({m[0].replace('x', ',')})", text.strip())
        try:
            self._tree = ast.parse(source, mode="eval").body
        except (RecursionError, MemoryError):
            raise self.error(_TOO_DEEP) from None
        except (SyntaxError, ValueError) as error:
            if "too many nested" in str(error):
                raise self.error(_TOO_DEEP) from None
            raise self.error("is not a number, a list such as 5,4, or arithmetic such as n/4") from None
        self.names: set[str] = set()
        level: list[ast.AST] = [self._tree]
        for _ in range(MAX_NESTING + 1):
            for node in level:
                if isinstance(node, _NOT_ARITHMETIC) or getattr(node, "attr", "real") not in _ATTRIBUTES:
                    raise self.error("is not a number, a list such as 5,4, or arithmetic such as n/4")
            self.names.update(node.id for node in level if isinstance(node, ast.Name))
            inner = (node for node in level if not isinstance(node, ast.Name))
            level = [child for node in inner for child in ast.iter_child_nodes(node)]
        if level:
            raise self.error(_TOO_DEEP)
        self.names -= _WORDS.keys() | _FUNCTIONS.keys()

    def error(self, problem: str) -> click.UsageError:
        return click.UsageError(f"{self.role}: {quoted(self.text)} {problem}.")

    def value(self, names: Mapping[str, object]) -> Any:
        for name in sorted(self.names - names.keys()):
            known = f". Known names: {', '.join(names)}" if names else ""
            if all(side.isdecimal() or side in names for side in name.split("x")):
                raise self.error(f"has an x beside a name. Write {name.replace('x', ',')}")
            raise self.error(f"is not a number, and the name {name} has no value{known}")
        try:
            return _Evaluator({**_WORDS, **names}).eval(self.text, self._tree)
        except RecursionError:
            raise self.error(_TOO_DEEP) from None
        except (InvalidExpression, ArithmeticError, LookupError, TypeError, ValueError) as error:
            raise self.error(
                f"can't be worked out: {textwrap.shorten(str(error), 120).rstrip('.')}"
            ) from None

    def items(self, names: Mapping[str, object]) -> list[Any]:
        value = self.value(names)
        return list(value) if isinstance(value, tuple | list) else [value]

    def sizes(self, names: Mapping[str, object], least: int = 1) -> tuple[int, ...]:
        """Evaluate to whole numbers of at least `least`. A fraction, as from n/4, is rounded up."""
        items = self.items(names)
        if not items or not all(
            isinstance(item, int | float) and 0 <= item < 1 << 63 and math.ceil(item) >= least
            for item in items
        ):
            raise self.error(f"is not a size. Expected numbers from {least} up, such as 1024 or 16x8")
        return tuple(map(math.ceil, items))


class _Evaluator(EvalWithCompoundTypes):  # type: ignore[misc]
    """Evaluates an expression within the limits MAX_BITS and MAX_VALUES, so that it can't run for long.

    An operation on values within the limits is fast, so it is enough to check each result. The two
    exceptions, a power and string formatting with %, are checked before they run.
    """

    operators: dict[type, Callable[..., object]]

    def __init__(self, names: Mapping[str, object]) -> None:
        super().__init__(names=names, functions=dict(_FUNCTIONS))
        operators = {**self.operators, ast.Pow: _power, ast.Mod: _remainder}
        self.operators = {kind: partial(self._checked, operator) for kind, operator in operators.items()}
        for kind in _CHECKED_NODES:
            self.nodes[kind] = partial(self._checked, self.nodes[kind])
        self._values = 0

    def _checked(self, evaluate: Callable[..., object], *operands: object) -> object:
        pending = [result := evaluate(*operands)]
        while pending:
            value = pending.pop()
            if isinstance(value, int) and value.bit_length() > MAX_BITS:
                raise ValueError(_TOO_LARGE)
            if isinstance(value, tuple | list | set | dict):
                pending += value.values() if isinstance(value, dict) else value
            if isinstance(value, tuple | list | set | dict | str | bytes):
                self._values += len(value)
            if self._values > MAX_VALUES:
                raise ValueError(f"its lists pass the limit of {MAX_VALUES:,} values. Use a .npy file")
        return result


def _power(base: Any, exponent: Any) -> Any:
    whole = isinstance(base, int) and isinstance(exponent, int)
    if whole and base and (base.bit_length() - 1) * exponent > MAX_BITS:
        raise ValueError(_TOO_LARGE)
    return base**exponent


def _remainder(dividend: Any, divisor: Any) -> Any:
    if isinstance(dividend, str | bytes):
        raise TypeError("% takes numbers")
    return dividend % divisor
