"""The names and decorations of a module's ids."""

import numpy as np

from l0py.spirv import _limits
from l0py.spirv._binary import Binary
from l0py.spirv._generated.grammar import Decoration, FunctionParameterAttribute, Op


class Annotations:
    def __init__(self, binary: Binary) -> None:
        self._binary = binary
        names = binary.find(Op.Name)
        self._names = dict(zip(binary.column(names, 1).tolist(), names.tolist(), strict=True))
        self._texts: dict[int, str | None] = {}
        self._decorations = binary.find(Op.Decorate)
        self._kinds = binary.column(self._decorations, 2)
        self._groups = [operands for _, _, operands in binary.each(Op.GroupDecorate)]

        self.spec_ids = self._values(Decoration.SpecId)
        self.alignments = self._values(Decoration.Alignment)
        self.packed = self._find(Decoration.CPacked).keys()
        self.built_in = self._find(Decoration.BuiltIn, 1).keys()
        self.constant = self._find(Decoration.Constant).keys()
        self.esimd = self._find(Decoration.VectorComputeFunctionINTEL).keys()
        self.by_value = self._find(Decoration.FuncParamAttr, 1, FunctionParameterAttribute.ByVal).keys()
        self.not_written = self._find(Decoration.FuncParamAttr, 1, FunctionParameterAttribute.NoWrite).keys()
        self.unused = self._find(Decoration.FuncParamAttr, 1, FunctionParameterAttribute.NoReadWrite).keys()
        linked = self._find(Decoration.LinkageAttributes, 2)
        if len(set(linked.values())) < len(linked):
            raise binary.damaged("it gives one linkage name to a whole group of ids")
        binary.check_count(len(linked), _limits.DECLARATIONS, "imports and exports")
        # The name and the LinkageType of each id that is imported or exported.
        self.linkage = {
            target: (binary.string(index, 3), binary.operands(index)[-1]) for target, index in linked.items()
        }

    def name(self, id_: int) -> str | None:
        """Return an id's OpName, or None. Names are cached, since many kernels can wrap the same function."""
        if id_ in self._names and id_ not in self._texts:
            self._texts[id_] = self._binary.string(self._names[id_], 2) or None
        return self._texts.get(id_)

    def _find(self, decoration: int, operands: int = 0, value: int | None = None) -> dict[int, int]:
        """Map each id that has a decoration to the index of the OpDecorate that gives it.

        The decoration must have at least `operands` operands. With `value`, only those decorations count
        whose first operand equals it.
        """
        binary = self._binary
        indices = self._decorations[self._kinds == decoration]
        if not indices.size:
            return {}
        for index in indices[binary.lengths[indices] < 3 + operands]:
            raise binary.damaged(f"{binary.describe(int(index))} lacks operands")
        if value is not None:
            indices = indices[binary.column(indices, 3) == value]
        found = dict(zip(binary.column(indices, 1).tolist(), indices.tolist(), strict=True))
        for group in self._groups:
            if group[0] in found:
                found.update(dict.fromkeys(group[1:], found[group[0]]))
        for group in self._groups:
            found.pop(group[0], None)
        return found

    def _values(self, decoration: int) -> dict[int, int]:
        found = self._find(decoration, 1)
        values = self._binary.column(np.fromiter(found.values(), np.intp), 3)
        return dict(zip(found, values.tolist(), strict=True))
