"""The graph of references between functions, variables and constants.

It can be very large and deep, so nothing here recurses or walks the same subgraph once per kernel.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import islice

# `reached_sizes` handles this many variables per pass, as one bit each in an integer mask.
_BITS_AT_ONCE = 4096


class Graph:
    """A directed graph of ids, reduced to its strongly connected components.

    Components are numbered in topological order: each one refers only to components with lower numbers.
    """

    def __init__(self, edges: Iterable[tuple[int, int]]) -> None:
        targets: defaultdict[int, list[int]] = defaultdict(list)
        self.has_cycle = False
        for user, used in edges:
            targets[user].append(used)
            self.has_cycle |= user == used
        self._component: dict[int, int] = {}
        self._counts: list[int] = []
        self._uses: list[tuple[int, ...]] = []
        for root in targets:
            if root not in self._component:
                self._add_components(root, targets)

    def _add_components(self, root: int, targets: Mapping[int, list[int]]) -> None:
        """Run Tarjan's algorithm from `root`. A node's index is its position on the stack `open_nodes`."""
        open_nodes, lowest = [root], {root: 0}
        path = [(root, 0, iter(targets[root]))]
        while path:
            node, place, rest = path[-1]
            for used in rest:
                if used in lowest:
                    lowest[node] = min(lowest[node], lowest[used])
                elif used not in self._component:
                    lowest[used] = len(open_nodes)
                    path.append((used, len(open_nodes), iter(targets.get(used, ()))))
                    open_nodes.append(used)
                    break
            else:
                path.pop()
                if lowest[node] < place:
                    caller = path[-1][0]
                    lowest[caller] = min(lowest[caller], lowest[node])
                    continue
                members, number = open_nodes[place:], len(self._counts)
                del open_nodes[place:]
                for member in members:
                    self._component[member] = number
                    del lowest[member]
                uses = {self._component[used] for member in members for used in targets.get(member, ())}
                self._uses.append(tuple(uses - {number}))
                self._counts.append(len(members))
                self.has_cycle |= len(members) > 1

    def depth(self) -> int:
        """Return the number of nodes on the longest path. A cycle on the path counts with all its nodes."""
        depths: list[int] = []
        for count, uses in zip(self._counts, self._uses, strict=True):
            depths.append(count + max(map(depths.__getitem__, uses), default=0))
        return max(depths, default=0)

    def reached_sizes(self, roots: Iterable[int], sizes: Mapping[int, int]) -> dict[int, int]:
        """For each root, add up the sizes of the variables that it reaches, counting each variable once."""
        totals = {root: 0 for root in roots if root in self._component}
        variables = (id_ for id_ in sizes if id_ in self._component)
        while batch := list(islice(variables, _BITS_AT_ONCE)):
            masks = [0] * len(self._counts)
            # `digits[n]` is the mask of the variables whose size has bit n set. Adding up the sizes in a mask
            # then takes one population count per bit of the sizes.
            digits: defaultdict[int, int] = defaultdict(int)
            for bit, id_ in enumerate(batch):
                masks[self._component[id_]] |= 1 << bit
                for digit in range(sizes[id_].bit_length()):
                    digits[digit] |= (sizes[id_] >> digit & 1) << bit
            for number, uses in enumerate(self._uses):
                for used in uses:
                    if masks[used]:
                        masks[number] |= masks[used]
            for root in totals:
                if mask := masks[self._component[root]]:
                    totals[root] += sum((mask & have).bit_count() << digit for digit, have in digits.items())
        return totals
