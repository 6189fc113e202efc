"""What the headers declare, as plain records."""

from dataclasses import dataclass, field
from typing import TypeVar

APIS = ("ze", "zes", "zet", "zer")
D = TypeVar("D", bound="Declaration")


@dataclass(frozen=True)
class CType:
    """`const base *... [shape]...`, the only form of type that the headers use for a variable."""

    base: str
    const: bool = False
    pointers: int = 0
    shape: tuple[int, ...] = ()

    def declare(self, name: str = "", prefix: str = "") -> str:
        """The C declaration, with `prefix` put before the name of a Level Zero type."""
        base = prefix + self.base if self.base.startswith("ze") else self.base
        bounds = "".join(f"[{length}]" for length in self.shape)
        return f"{'const ' * self.const}{base}{'*' * self.pointers} {name}{bounds}".strip()


@dataclass(frozen=True)
class Variable:
    """A parameter or a member. `tags` and `length` come from its `[in][range(0, n)]` annotation."""

    name: str
    type: CType
    tags: frozenset[str] = frozenset()
    length: str | None = None


@dataclass(frozen=True)
class Declaration:
    name: str
    api: str  # ze, zes, zet or zer: the header that holds it


@dataclass(frozen=True)
class Constant(Declaration):
    value: int | str


@dataclass(frozen=True)
class StructConstant(Declaration):
    type: str
    values: tuple[int, ...]


@dataclass(frozen=True)
class Alias(Declaration):
    type: CType


@dataclass(frozen=True)
class Handle(Declaration):
    pass


@dataclass(frozen=True)
class Enum(Declaration):
    values: dict[str, int]
    subjects: dict[str, str]  # the struct that an enumerator's comment names


@dataclass(frozen=True)
class Struct(Declaration):
    members: tuple[Variable, ...]
    union: bool


@dataclass(frozen=True)
class Signature(Declaration):
    result: CType
    parameters: tuple[Variable, ...]


@dataclass(frozen=True)
class Function(Signature):
    pass


@dataclass(frozen=True)
class Callback(Signature):
    pass


@dataclass
class Api:
    """Every declaration, in the order of the headers, so a type comes before its first use by value."""

    declarations: dict[str, Declaration] = field(default_factory=dict)
    revision: str = ""

    def all(self, kind: type[D]) -> list[D]:
        return [item for item in self.declarations.values() if isinstance(item, kind)]

    def resolve(self, name: str) -> str:
        """The name behind any number of typedefs."""
        alias = self.declarations.get(name)
        return self.resolve(alias.type.base) if isinstance(alias, Alias) else name

    def enum(self, name: str) -> Enum:
        enum = self.declarations[name]
        assert isinstance(enum, Enum)
        return enum
