"""A loop collects its results by cutting a list open and joining it again in every round.

Once the loop is written out, one concatenation of all the pieces gives the same list.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from glfuse.ir import ops
from glfuse.ir.layout import with_size
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor

_MOST_PIECES = 4096

Pieces = tuple[int, list[Tensor]]  # an axis, and what lies along it


def with_direct_joins(nodes: Sequence[Operator]) -> Iterator[Operator]:
    """Joins and slices read the first pieces. What they read before is left for others to drop."""
    known: dict[Tensor, Pieces] = {}
    for node in nodes:
        found = None if node.output.quantization else _pieces_of(node, known)
        if found is None or not 0 < len(found[1]) <= _MOST_PIECES:
            yield node
            continue
        axis, pieces = known[node.output] = found
        if all(piece.data is not None for piece in pieces):
            yield node
            continue
        op = ops.Concat(axis) if pieces[1:] else ops.Elementwise("copy")
        yield replace(node, label=op.label, op=op, inputs=tuple(pieces))


def _pieces_of(node: Operator, known: dict[Tensor, Pieces]) -> Pieces | None:
    match node.op:
        case ops.Concat(axis):
            runs = (known[x][1] if known.get(x, (None,))[0] == axis else [x] for x in node.inputs)
            return axis, [piece for run in runs for piece in run if piece.size]
        case ops.Slice(start, step) if node.inputs[0] in known and set(step) == {1}:
            (axis, pieces), size = known[node.inputs[0]], node.output.shape
            if size == with_size(node.inputs[0].shape, axis, size[axis]):
                return _between(pieces, axis, start[axis], start[axis] + size[axis])
    return None


def _between(pieces: list[Tensor], axis: int, start: int, end: int) -> Pieces | None:
    """None if that would cut through a piece that is no constant."""
    kept, first = [], 0
    for piece in pieces:
        size = piece.shape[axis]
        low, high = max(start - first, 0), min(end - first, size)
        first += size
        if high - low == size:
            kept.append(piece)
        elif low < high:
            if piece.data is None:
                return None
            kept.append(Tensor.constant(piece.data[(slice(None),) * axis + (slice(low, high),)]))
    return axis, kept
