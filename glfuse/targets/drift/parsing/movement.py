"""Operators that move elements, and the others that become one plain operation."""

from glfuse.ir import ops
from glfuse.ir.layout import with_size
from glfuse.ir.tensor import Tensor
from glfuse.targets.drift.operations import Opaque, Split
from glfuse.targets.drift.parsing.site import Site, parses
from glfuse.targets.gl.parsing import spread

_PLAIN = {
    "BITCAST": "bit_cast",
    "CUMSUM": "cumsum",
    "DEPTH_TO_SPACE": "depth_to_space",
    "EMBEDDING_LOOKUP": "embedding_lookup",
    "MaxUnpooling2D": "max_unpooling",
    "ONE_HOT": "one_hot",
    "Resampler": "resampler",
    "REVERSE_V2": "reverse",
    "SOFTMAX": "softmax",
    "SPACE_TO_DEPTH": "space_to_depth",
    "TILE": "tile",
}


@parses(*_PLAIN)
def _plain(site: Site) -> None:
    results = [site.maps[tensor] for tensor in site.operator.outputs]
    site.add(_PLAIN[site.operator.origin.name], Opaque(), site.runtime_operands, results)


@parses("RESHAPE")
def _reshape(site: Site) -> None:
    site.reshape(site.operand(0))


@parses("TRANSPOSE")
def _transpose(site: Site) -> None:
    order, rank = site.in_file(1).data, site.in_file(0).rank
    assert order is not None
    moved = {_axis_in_bhwc(n, rank): _axis_in_bhwc(int(axis), rank) for n, axis in enumerate(order)}
    op = ops.Transpose(tuple(moved.get(axis, axis) for axis in range(4)))
    site.emit("transpose", op, [site.operand(0)])


@parses("TOPK_V2")
def _top_k(site: Site) -> None:
    x, results = site.operand(0), [site.maps[tensor] for tensor in site.operator.outputs]
    if site.in_file(0).rank > 1:
        site.add("top_k", Opaque(), [x], results)
        return
    rows = [site.scratch("top_k", (1, 1, 1, result.size)) for result in results]
    site.add("top_k", Opaque(), [_as_channels(site, 0)], rows)
    for row, result in zip(rows, results, strict=True):
        site.add("reshape", ops.Reshape(), [row], [result])


@parses("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
def _resize(site: Site) -> None:
    site.emit("resize", site.op, [site.operand(0)])


@parses("SLICE", "STRIDED_SLICE")
def _slice(site: Site) -> None:
    op = site.op
    if isinstance(op, ops.Slice):
        op = ops.Slice(spread(op.start, 0), spread(op.step, 1))
    site.emit("strided_slice", op, [site.operand(0)])


@parses("MIRROR_PAD", "PAD", "PADV2")
def _pad(site: Site) -> None:
    """No rewrite looks at the value of the border. At rank 3, it takes the batch for padded."""
    is_map = site.in_file(0).rank == 4 and isinstance(site.op, ops.Pad)
    op = ops.Pad(site.op.before, site.op.mode) if is_map else None
    site.emit("pad", op, [site.operand(0)])


@parses("CONCATENATION")
def _concatenation(site: Site) -> None:
    pieces: list[Tensor] = []
    for x in site.operands():
        is_repeat = x in pieces
        pieces.append(site.emit("copy", ops.Elementwise("copy"), [x], x.shape) if is_repeat else x)
    shape = site.result.shape
    axis = next((axis for axis in range(4) if pieces[0].shape[axis] != shape[axis]), 0)
    site.emit("concat", ops.Concat(axis), pieces)
    site.activate()


def _axis_in_bhwc(axis: int, rank: int) -> int:
    return spread(tuple(range(rank)), -1).index(axis % rank)


@parses("PACK")
def _pack(site: Site) -> None:
    if len(site.operator.inputs) == 1:
        _reshape(site)
        return
    axis = _axis_in_bhwc(site.option("axis"), site.operator.outputs[0].rank)
    shape = with_size(site.result.shape, axis, 1)
    pieces = [x if x.shape == shape else site.reshape(x, shape) for x in site.operands()]
    site.emit("concat", ops.Concat(axis), pieces)


@parses("SPLIT", "SPLIT_V")
def _split(site: Site) -> None:
    x = site.operand(int(site.operator.origin.name == "SPLIT"))  # its axis comes first
    if len(site.operator.outputs) == 1:
        site.reshape(x)
    else:
        site.add("split", Split(), [x], (site.maps[t] for t in site.operator.outputs))


@parses("UNPACK")
def _unpack(site: Site) -> None:
    x, results = site.operand(0), [site.maps[tensor] for tensor in site.operator.outputs]
    if len(results) == 1:
        _reshape(site)
        return
    shape = with_size(x.shape, _axis_in_bhwc(site.option("axis"), site.in_file(0).rank), 1)
    pieces = [own if own.shape == shape else site.scratch("piece", shape) for own in results]
    site.add("split", Split(), [x], pieces)
    for piece, result in zip(pieces, results, strict=True):
        if piece is not result:
            site.add("reshape", ops.Reshape(), [piece], [result])


@parses("GATHER")
def _gather(site: Site) -> None:
    site.emit("gather", None, [site.operand(0), _as_channels(site, 1)])


@parses("DYNAMIC_UPDATE_SLICE")
def _update(site: Site) -> None:
    site.emit("dynamic_update_slice", None, [*site.operands()[:2], _as_channels(site, 2)])


def _as_channels(site: Site, position: int) -> Tensor:
    """A vector lies along the batch, and these kernels read it along the channels."""
    x = site.operand(position)
    return x if site.is_stored(site.in_file(position)) else site.reshape(x, (1, 1, 1, x.size))
