import sys
from collections.abc import Sequence
from typing import Any, ClassVar, Generic, Self, TypeVar, overload

from typing_extensions import disjoint_base

_Gives = TypeVar("_Gives")
_Takes = TypeVar("_Takes")

REFUSALS: tuple[type[Exception], ...]

@disjoint_base
class Block: ...

@disjoint_base
class Type:
    @property
    def size(self) -> int: ...
    @property
    def alignment(self) -> int: ...

class Handle(int):
    __slots__ = ()

@disjoint_base
class Member(Generic[_Gives, _Takes]):
    @property
    def offset(self) -> int: ...
    @property
    def size(self) -> int: ...
    @overload
    def __get__(self, instance: None, owner: type | None = None, /) -> Self: ...
    @overload
    def __get__(self, instance: Struct, owner: type | None = None, /) -> _Gives: ...
    def __set__(self, instance: Struct, value: _Takes, /) -> None: ...

@disjoint_base
class Struct:
    __hash__: ClassVar[None]  # type: ignore[assignment]
    def __init__(self, *values: Any, **members: Any) -> None: ...
    @classmethod
    def from_address(cls, address: int) -> Self: ...
    def __copy__(self) -> Self: ...
    if sys.version_info >= (3, 12):
        def __buffer__(self, flags: int, /) -> memoryview: ...

@disjoint_base
class Record(Type):
    def __init__(
        self,
        name: str,
        module: str,
        overlaid: bool,
        stype: int | None,
        members: Sequence[tuple[str, Type, str | None]],
    ) -> None: ...
    @property
    def python_type(self) -> type[Struct]: ...

def memory_at(address: int, nbytes: int) -> memoryview: ...

__pyx_capi__: dict[str, object]
__test__: dict[str, str]
