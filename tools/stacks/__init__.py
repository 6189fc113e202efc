"""Driver stacks that stand in for an Intel GPU. docs/testing.md says what each one proves."""

from .cache import StackError
from .catalog import NAMES, headers, prepare

__all__ = ["NAMES", "StackError", "headers", "prepare"]
