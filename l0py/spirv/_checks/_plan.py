"""What the host needs to know about a checked kernel, to launch it and to read its report."""

from dataclasses import dataclass, field
from typing import NamedTuple

HIDDEN_PARAMETERS = 2


class Line(NamedTuple):
    file: str
    number: int


class Site(NamedTuple):
    """An instruction that a fault can be reported at. `action` is what it does, such as "reads"."""

    action: str
    line: Line | None


class Variable(NamedTuple):
    """A variable of the module, or the callee's copy of a parameter that is passed by value."""

    name: str | None
    tag: int
    size: int
    element_size: int
    text: bytes | None = None
    """The initial content of a byte array, such as the text of an assertion. None for other variables."""
    is_parameter: bool = False


@dataclass
class KernelPlan:
    """The description of one checked kernel.

    A launch's table of objects has an entry for each parameter, then one for each of `variables`, and then
    one for each buffer in the launch's `uses` argument.
    """

    parameter_count: int
    tracks: bool
    """Whether the kernel also looks for races and uninitialized reads."""
    granule: int = 4
    """The bytes that one race cell covers. Every global or local access is a multiple of this size."""
    sites: list[Site] = field(default_factory=list)
    variables: list[Variable] = field(default_factory=list)
    private: dict[int, Variable] = field(default_factory=dict)
    """The private variables, by the index in their tags."""

    def add_site(self, action: str, line: Line | None) -> int:
        self.sites.append(Site(action, line))
        return len(self.sites) - 1
