"""Driver stacks that stand in for an Intel GPU. docs/testing.md says what each one proves.

`make bindings` imports this package by itself, to fetch the headers before l0py is compiled. So it imports
its own modules by relative names, and other modules of l0py only inside the functions that need them.
"""

from .cache import StackError, UnavailableError
from .catalog import NAMES, STACKS, check, prepare, without_stack
from .launch import replace_process
from .loader import headers

__all__ = [
    "NAMES",
    "STACKS",
    "StackError",
    "UnavailableError",
    "check",
    "headers",
    "prepare",
    "replace_process",
    "without_stack",
]
