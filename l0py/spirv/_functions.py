"""A module's functions: their parameters, whom they wrap, and the local memory that they reach."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from l0py.spirv._generated.grammar import Op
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

    def _group(self, opcode: int) -> dict[int, list[int]]:
        """Map each function to its instructions with this opcode."""
        indices = self._binary.find(opcode)
        firsts, lasts = (np.searchsorted(indices, edges).tolist() for edges in (self._firsts, self._lasts))
        everything = indices.tolist()
        return {id_: everything[a:b] for id_, a, b in zip(self._ids.tolist(), firsts, lasts, strict=True)}

    def parameters(self, function: int) -> list[list[int]]:
        """Return the type and the id of each parameter."""
        return [self._binary.operands(index)[:2] for index in self._parameters[function]]

    def wrapped(self, function: int) -> list[int]:
        """Return a function, and then those to which it only hands its parameters on.

        The LLVM translator makes each entry point a nameless wrapper, and newer clang adds another.
        """
        chain = [function]
        while len(chain) < 3 and len(self._calls[function]) == 1:
            _, _, callee, *arguments = self._binary.operands(self._calls[function][0])
            own = [id_ for _, id_ in self.parameters(function)]
            if arguments != own or len(self._parameters[callee]) != len(own):
                break
            chain.append(function := callee)
        return chain

    def reached_sizes(self, kernels: Iterable[int], sizes: Mapping[int, int]) -> dict[int, int]:
        """Add up, for each kernel, the sizes of those variables that it or its callees use."""
        if not sizes:
            return {}
        users = self._users(sizes)
        # Walking back from the variables first leaves out the functions that reach none, which is most.
        uses: defaultdict[int, list[int]] = defaultdict(list)
        pending = list(sizes)
        while pending:
            used = pending.pop()
            for user in users.pop(used, ()):
                uses[user].append(used)
                pending.append(user)
        totals = {}
        for kernel in kernels:
            seen, pending = {kernel}, [kernel]
            while pending:
                new = set(uses.get(pending.pop(), ())) - seen
                seen |= new
                pending += new
            totals[kernel] = sum(sizes.get(id_, 0) for id_ in seen)
        return totals

    def _users(self, variables: Iterable[int]) -> dict[int, set[int]]:
        """Map variables, functions and constant expressions to the functions and expressions using them."""
        binary, structure = self._binary, self._structure
        wanted = np.zeros(binary.bound, bool)
        wanted[list(variables)] = wanted[self._ids] = True
        wanted[binary.column(binary.find(Op.SpecConstantOp), 2)] = True
        words = np.flatnonzero(structure.is_reference & wanted.take(binary.words, mode="clip"))
        indices = np.searchsorted(binary.starts, words.astype(binary.starts.dtype), "right") - 1
        owners = np.searchsorted(self._firsts, indices, "right") - 1
        users: defaultdict[int, set[int]] = defaultdict(set)
        for used, index, owner in zip(
            binary.words[words].tolist(), indices.tolist(), owners.tolist(), strict=True
        ):
            if binary.opcodes.item(index) == Op.SpecConstantOp:
                users[used].add(binary.words.item(binary.starts.item(index) + 2))
            elif owner >= 0:
                users[used].add(self._ids.item(owner))
        return users
