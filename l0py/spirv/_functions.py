"""A module's functions: their parameters, which are wrappers of others, and the variables that they use."""

from collections.abc import Iterable, Mapping

import numpy as np

from l0py.spirv import _limits
from l0py.spirv._generated.grammar import Op
from l0py.spirv._graph import Graph
from l0py.spirv._structure import Structure


class Functions:
    def __init__(self, structure: Structure) -> None:
        self._structure = structure
        self._binary = binary = structure.binary
        self._firsts = binary.find(Op.Function)
        self._lasts = binary.find(Op.FunctionEnd)
        self._ids = binary.column(self._firsts, 2)
        self._parameters = self._group(Op.FunctionParameter)
        self._calls = self._group(Op.FunctionCall)
        labels = binary.find(Op.Label)
        has_body = np.searchsorted(labels, self._firsts) < np.searchsorted(labels, self._lasts)
        self.defined: set[int] = set(self._ids[has_body].tolist())
        self.declared: set[int] = set(self._ids[~has_body].tolist())
        self._check_call_depth()

    def _group(self, opcode: int) -> dict[int, list[int]]:
        """Map each function to its instructions with this opcode."""
        indices = self._binary.find(opcode)
        firsts, lasts = (np.searchsorted(indices, edges).tolist() for edges in (self._firsts, self._lasts))
        everything = indices.tolist()
        return {id_: everything[a:b] for id_, a, b in zip(self._ids.tolist(), firsts, lasts, strict=True)}

    def _check_call_depth(self) -> None:
        """Refuse a very long chain of calls, which overflows the stack of a driver's recursive compiler."""
        binary = self._binary
        if len(self._ids) <= _limits.CALL_DEPTH:
            return
        calls = binary.find(Op.FunctionCall)
        callers = self._ids[np.searchsorted(self._firsts, calls) - 1]
        depth = Graph(zip(callers.tolist(), binary.column(calls, 3).tolist(), strict=True)).depth()
        if depth > _limits.CALL_DEPTH:
            raise binary.error(
                f"nests calls {depth:,} deep; the limit is {_limits.CALL_DEPTH:,}. "
                "Turn the chain of calls into a loop."
            )

    def parameter_count(self, function: int) -> int:
        return len(self._parameters[function])

    def parameters(self, function: int) -> list[list[int]]:
        """Return the type and the id of each parameter."""
        return [self._binary.operands(index)[:2] for index in self._parameters[function]]

    def wrapped(self, function: int) -> list[int]:
        """Return `function`, followed by the chain of functions that it passes its parameters to unchanged.

        The LLVM translator makes each entry point a nameless wrapper around the real kernel, and newer clang
        adds a second wrapper. Parameter names and decorations can be on any of them.
        """
        chain = [function]
        while len(chain) < 3 and len(self._calls[function]) == 1:
            call, own = self._calls[function][0], [id_ for _, id_ in self.parameters(function)]
            if self._binary.lengths.item(call) != 4 + len(own):
                break
            _, _, callee, *arguments = self._binary.operands(call)
            if arguments != own or len(self._parameters[callee]) != len(own):
                break
            chain.append(function := callee)
        return chain

    def reached_sizes(self, kernels: Iterable[int], sizes: Mapping[int, int]) -> dict[int, int]:
        """For each kernel, add up the sizes of the ids in `sizes` that it or its callees refer to."""
        if not sizes or not self._ids.size:
            return {}
        binary = self._binary
        # A variable can be reached through a constant expression, such as the address of an element.
        is_user = binary.opcodes == Op.SpecConstantOp
        used = np.concatenate([list(sizes), self._ids, binary.column(is_user.nonzero()[0], 2)])
        is_user[self._firsts[0] :] = True
        indices, ids = self._structure.references(used, is_user)
        users = self._ids[np.searchsorted(self._firsts, indices, "right") - 1]
        in_expression = binary.opcodes[indices] == Op.SpecConstantOp
        users[in_expression] = binary.column(indices[in_expression], 2)
        return Graph(zip(users.tolist(), ids.tolist(), strict=True)).reached_sizes(kernels, sizes)
