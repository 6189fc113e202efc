"""Read a module's specialization constants, and limit how deeply its constants nest."""

from collections.abc import Iterable
from dataclasses import replace

from l0py.spirv import _limits
from l0py.spirv._annotations import Annotations
from l0py.spirv._binary import opcode_set
from l0py.spirv._generated.grammar import Op
from l0py.spirv._graph import Graph
from l0py.spirv._records import Constant, NamedConstant
from l0py.spirv._scalar_type import Scalar
from l0py.spirv._scalars import decode
from l0py.spirv._structure import Structure
from l0py.spirv._types import Types

# <l0py/assert.h> reads this SpecId to learn whether the module is checked. It is hidden from users.
ASSERT_SWITCH = 0x7FA55E47

_NESTING = (Op.ConstantComposite, Op.SpecConstantComposite, Op.SpecConstantOp)


def check_nesting(structure: Structure) -> None:
    """Refuse cyclic or deeply nested constants, which overflow the stack of a driver's recursive reader."""
    binary = structure.binary
    if not (nesting := binary.find(*_NESTING)).size:
        return
    indices, parts = structure.references(binary.column(nesting, 2), opcode_set(_NESTING)[binary.opcodes])
    binary.check_count(len(set(indices.tolist())), _limits.DECLARATIONS, "nested constants")
    graph = Graph(zip(binary.column(indices, 2).tolist(), parts.tolist(), strict=True))
    if graph.has_cycle:
        raise binary.damaged("a constant contains itself")
    if (depth := graph.depth()) > _limits.CONSTANT_NESTING:
        raise binary.error(
            f"nests constants {depth:,} deep; the limit is {_limits.CONSTANT_NESTING:,}. "
            "Compute the value in the kernel or on the host."
        )


def read_constants(
    structure: Structure, annotations: Annotations, types: Types, named: Iterable[NamedConstant]
) -> dict[int, Constant]:
    """Return the specialization constants by SpecId.

    SPIR-V doesn't record whether an integer is signed, so a constant that is in `named` takes that from
    there.
    """
    binary = structure.binary
    declared = {id_: part.type for whole in named for part in whole.members or [whole] for id_ in part.ids}
    constants: dict[int, Constant] = {}
    sites: dict[int, list[int]] = {}
    for index, opcode, operands in binary.each(Op.SpecConstant, Op.SpecConstantTrue, Op.SpecConstantFalse):
        id_, type_ = annotations.spec_ids.get(operands[1]), types[operands[0]]
        if id_ is None or id_ == ASSERT_SWITCH or type_.kind == "opaque":
            continue
        scalar, start = type_.scalar, binary.starts.item(index)
        value_words = (type_.size + 3) // 4 if opcode == Op.SpecConstant else 0
        if (
            scalar is None
            or scalar.kind == "pointer"
            or (scalar.kind == "bool") == (opcode == Op.SpecConstant)
            or len(operands) != 2 + value_words
        ):
            raise binary.damaged(f"the value of {binary.describe(index)} doesn't fit its type")
        if source := declared.get(id_):
            if source != scalar and (
                source.kind not in ("int", "uint") or scalar != Scalar("integer", source.size)
            ):
                raise binary.damaged(
                    f"the constant {id_} is `{scalar}`, but its <l0py/constants.h> record says `{source}`"
                )
            scalar = source
        data = binary.code[4 * start + 12 : 4 * start + 12 + scalar.size]
        default = decode(scalar, data) if value_words else opcode == Op.SpecConstantTrue
        first = constants.setdefault(id_, Constant(id_, scalar, default))
        if first.type != scalar:
            raise binary.error(
                f"declares the constant {id_} both as `{first.type}` and as `{scalar}`. Give each its own id."
            )
        sites.setdefault(id_, []).append(start)
    last_ids = _composite_ends(structure, annotations.spec_ids)
    return {
        id_: replace(constants[id_], _sites=tuple(sites[id_]), _last_id=last_ids.get(id_))
        for id_ in sorted(constants)
    }


def _composite_ends(structure: Structure, spec_ids: dict[int, int]) -> dict[int, int]:
    """Map the SpecId of each scalar in a composite to the last SpecId of its outermost composite."""
    composites = [operands[1:] for _, _, operands in structure.binary.each(Op.SpecConstantComposite)]
    last = dict(spec_ids)
    for composite, *parts in composites:
        last[composite] = max((last.get(part, -1) for part in parts), default=-1)
    ends: dict[int, int] = {}
    for composite, *parts in reversed(composites):
        for part in parts:
            last[part] = max(last.get(part, -1), last[composite])
            if part in spec_ids:
                ends[spec_ids[part]] = max(ends.get(spec_ids[part], -1), last[part])
    return ends
