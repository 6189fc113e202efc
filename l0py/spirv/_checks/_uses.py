"""Find the users of each value in a function, and from them which loads the program really depends on.

A compiler adds loads that the source doesn't have. It may hoist one above the branch that decides whether the
value is needed, or load a whole vector to replace one component. Such a load is not a fault, even if the
memory is unwritten or another work-item is writing it.
"""

from collections import defaultdict

from l0py.spirv._checks._code import Function, Instruction
from l0py.spirv._generated.grammar import Op

_MERGES = (
    Op.CompositeInsert,
    Op.VectorInsertDynamic,
    Op.VectorShuffle,
    Op.BitwiseAnd,
    Op.BitwiseOr,
    Op.Bitcast,
)


def bypass_casts(function: Function) -> None:
    """Load and store variables directly, where a DPC++ debug build goes through a generic pointer."""
    variables = {each.result for each in function.instructions() if each.opcode == Op.Variable}
    casts = (each for each in function.instructions() if each.opcode == Op.PtrCastToGeneric)
    direct = {each.result: each.operands[0] for each in casts if each.operands[0] in variables}
    for each in function.instructions():
        if each.opcode in (Op.Load, Op.Store):
            each.operands[0] = direct.get(each.operands[0], each.operands[0])
    used = {id_ for each in function.instructions() for id_ in each.ids()}
    for block in function.blocks:
        block.instructions = [
            each
            for each in block.instructions
            if each.opcode not in (Op.PtrCastToGeneric, Op.Bitcast) or each.result in used
        ]


class Uses:
    def __init__(self, function: Function) -> None:
        self.definitions = {each.result: each for each in function.instructions() if each.result}
        self._blocks = {each: block for block in function.blocks for each in block.instructions}
        self._first_block, self._written_at_once = function.blocks[0], dict[int, bool]()
        self._users: defaultdict[int, list[Instruction]] = defaultdict(list)
        for each in function.instructions():
            for id_ in each.ids():
                self._users[id_].append(each)

    def of(self, id_: int) -> list[Instruction]:
        return self._users.get(id_, [])

    def is_plain_variable(self, variable: int) -> bool:
        """Tell whether a variable is only loaded and stored whole, so that no other pointer can alias it."""
        return all(
            user.opcode == Op.Load or (user.opcode == Op.Store and user.operands[1] != variable)
            for user in self.of(variable)
        )

    def is_written_at_once(self, id_: int) -> bool:
        """Tell whether an id is a plain variable that the function's first block stores before any load."""
        if id_ not in self._written_at_once:
            variable, first = self.definitions.get(id_), next(iter(self.of(id_)), None)
            self._written_at_once[id_] = bool(
                variable and variable.opcode == Op.Variable and self.is_plain_variable(id_)
            ) and (first is None or (first.opcode == Op.Store and self._blocks[first] is self._first_block))
        return self._written_at_once[id_]

    def only_updates(self, load: Instruction) -> bool:
        """Tell whether a loaded value is only stored back, with some of its components or bits replaced."""
        pending = list(self.of(load.result))
        while pending:
            user = pending.pop()
            if user.opcode in _MERGES:
                pending += self.of(user.result)
            elif user.opcode != Op.Store or not self._is_same_address(user.operands[0], load.operands[0]):
                return False
        return True

    def _is_same_address(self, a: int, b: int) -> bool:
        def uncast(id_: int) -> int:
            each = self.definitions.get(id_)
            return uncast(each.operands[0]) if each and each.opcode == Op.Bitcast else id_

        return uncast(a) == uncast(b)

    def may_be_discarded(self, load: Instruction) -> bool:
        return all(user.opcode == Op.Select for user in self.of(load.result))

    def is_surely_needed(self, load: Instruction) -> bool:
        """Tell whether a loaded value always feeds a store, call or branch in its own block.

        A path through a phi, or through one of the two choices of an OpSelect, doesn't count.
        """
        pending, seen = [load.result], set()
        while pending:
            value = pending.pop()
            for user in self.of(value):
                if user in seen or user.opcode == Op.Phi or self._blocks[user] is not self._blocks[load]:
                    continue
                if not user.result or user.opcode == Op.FunctionCall:
                    return True
                if user.opcode != Op.Select or user.operands[0] == value:
                    seen.add(user)
                    pending.append(user.result)
        return False
