from collections.abc import Callable, Sequence
from typing import Any, final

from l0py.raw._struct import Type

REFUSALS: tuple[type[Exception], ...]
RESULT_NAMES: dict[int, str]
ROLES: dict[str, int]
__test__: dict[str, str]

@final
class Parameter:
    def __init__(self, *row: Any) -> None: ...

@final
class Function: ...

def make_function(
    name: str,
    module: str,
    result: Type,
    parameters: Sequence[tuple[Any, ...]],
    *,
    index: int,
    returns: str,
    answers: bool,
    quick: bool,
    given: Sequence[str],
    required: int,
) -> Callable[..., Any]: ...
