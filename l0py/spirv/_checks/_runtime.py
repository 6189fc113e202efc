"""Copy functions from spirv/checks.cl into the module that is being instrumented, as it needs them."""

from functools import cache
from importlib import resources

from l0py.spirv._checks._code import Function
from l0py.spirv._checks._module import Module
from l0py.spirv._checks._reader import read
from l0py.spirv._generated.grammar import Capability, Op

_INLINE, _DONT_INLINE = 1, 2  # Bits of SPIR-V's function control.
_MOST_SITES_INLINE = {"enter_all": 12, "track": 100, "track_private": 100, "check_loosely": 200, "find": 200}


@cache
def _library() -> tuple[Module, dict[str, int]]:
    module = read((resources.files("l0py._kernels") / "checks.spv").read_bytes(), "checks.spv")
    names = {module.linkage_name(id_): id_ for id_ in module.functions}
    names |= {name: id_ for id_, name in module.names.items() if name.startswith("struct.")}
    return module, {name: id_ for name, id_ in names.items() if name}


class Runtime:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._source, self._names = _library()
        self._copies = {self._source.library: module.library}
        needed = Capability.Addresses, Capability.Linkage, Capability.Int64, Capability.Int8
        module.capabilities |= dict.fromkeys(needed)

    def function(self, name: str) -> Function:
        if name == "track":
            self._module.capabilities[Capability.Int64Atomics] = None
        return self._module.functions[self._copy(self._names[name])]

    def choose_inlining(self, sites: int) -> None:
        """Inline the larger check functions only if the module has few sites.

        An inlined check runs several times faster on a CPU, but every copy adds to the compile time.
        """
        for id_, copy in self._copies.items():
            if id_ in self._source.functions and (most := _MOST_SITES_INLINE.get(self._source.names[id_])):
                self._module.functions[copy].header.operands[0] = _INLINE if sites <= most else _DONT_INLINE

    def struct(self, name: str) -> int:
        return self._copy(self._names[f"struct.{name}"])

    def _copy(self, id_: int) -> int:
        if id_ not in self._copies:
            source, module = self._source, self._module
            if id_ in source.functions:
                self._copies |= {own: module.new_id() for own in source.functions[id_].own_ids()}
                module.functions[self._copies[id_]] = source.functions[id_].renamed(self._copy)
                module.names[self._copies[id_]] = f"l0py_{source.names[id_]}"
            else:
                self._copies[id_] = self._declare(id_)
        return self._copies[id_]

    def _declare(self, id_: int) -> int:
        original = self._source.declared[id_]
        each = original.renamed(lambda used: 0 if used == id_ else self._copy(used))
        if known := self._module.equal_of(each, self._source.decorations.get(id_, [])):
            return known
        copy = self._module.declare(each.opcode, each.type, *each.operands)
        if each.opcode == Op.Variable:
            self._module.copy_decorations(self._source, id_, copy)
            self._module.names[copy] = self._source.names[id_]
        return copy
