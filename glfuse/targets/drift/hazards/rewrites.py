"""Where ML Drift's rewrites of the graph go wrong."""

import math
from collections.abc import Iterator

from glfuse.faults.fusion import DUPLICATE_INPUT, OUTPUT_FUSED_AWAY
from glfuse.faults.padding import INFINITE_PAD_VALUE, PAD_MERGED_INTO_POOL, PAD_VALUE_IGNORED
from glfuse.faults.splitting import SPLIT_HALVES_MERGED, SPLIT_PIECES_REORDERED
from glfuse.ir import ops
from glfuse.ir.fault import Effect, Hazard
from glfuse.ir.model import FileOperator
from glfuse.targets.drift.hazards.folding import folded_backwards, folds_forwards
from glfuse.targets.drift.hazards.wiring import (
    Wiring,
    changes_nothing,
    has_activation,
    hazard,
    keeps_integers,
    main_op,
    runtime_inputs,
)

_CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D")
_POOLS = ("AVERAGE_POOL_2D", "MAX_POOL_2D")
_LOWEST = -3.4e38
SPLITS = ("SPLIT", "SPLIT_V")


def merged_padding(wiring: Wiring) -> Iterator[Hazard]:
    for pad in filter(_pads_sides, wiring.operators):
        if not (way := wiring.way_on(pad.outputs[0])) or not _takes_borders(way[-1]):
            continue
        op, reader = main_op(pad), way[-1]
        is_never_largest = isinstance(op, ops.Pad) and op.value <= _LOWEST
        if reader.origin.name == "MAX_POOL_2D" and is_never_largest:
            continue
        if reader.origin.name in _POOLS:
            message = f"{reader.origin} takes over the border of {pad.origin}, and skips it"
            yield hazard(PAD_MERGED_INTO_POOL, reader, message, [pad, *way])
        elif isinstance(op, ops.Pad) and op.value:
            message = f"{reader.origin} takes over the border of {pad.origin}, and makes it 0"
            yield hazard(PAD_VALUE_IGNORED, pad, message, way)


def _pads_sides(operator: FileOperator) -> bool:
    """Whether it only adds a constant border to a map's height and width."""
    op, inputs, output = main_op(operator), runtime_inputs(operator), operator.outputs[0]
    if len(inputs) != 1 or output.rank != 4 or inputs[0].shape[::3] != output.shape[::3]:
        return False
    if isinstance(op, ops.Concat):
        constants = [t.data for t in operator.inputs if t and t.data is not None]
        return len(constants) == 1 and not constants[0].any() and not has_activation(operator)
    return isinstance(op, ops.Pad) and op.mode == "constant"


def _takes_borders(operator: FileOperator) -> bool:
    return operator.origin.name in (*_CONVOLUTIONS, *_POOLS) and not keeps_integers(operator)


def lost_outputs(wiring: Wiring) -> Iterator[Hazard]:
    for output in dict.fromkeys(wiring.model.graph.outputs):
        producer, way = wiring.producers.get(output), wiring.way_on(output)
        if not producer or not way:
            continue
        if chain := _merging(wiring, producer, way[-1]):
            message = f"{producer.origin} is merged with {way[-1].origin}, so nothing writes"
            yield hazard(OUTPUT_FUSED_AWAY, producer, f"{message} {output.name!r}", chain + way)


def _merging(wiring: Wiring, first: FileOperator, second: FileOperator) -> list[FileOperator]:
    """The operators up to `first` that become one with `second`; none, if they stay apart."""
    if changes_nothing(second) and not isinstance(main_op(second), ops.Reshape):
        return [first]
    if layer := folded_backwards(wiring, second):
        return layer
    if folds_forwards(first, second):
        return [first]
    if _pads_sides(first):
        return [first] if _takes_borders(second) else []
    is_sum = second.origin.name == "ADD" and len(set(runtime_inputs(second))) == 2
    return [first] if is_sum and _appends_channels(first) else []


def _appends_channels(operator: FileOperator) -> bool:
    op, output = main_op(operator), operator.outputs[0]
    if not isinstance(op, ops.Pad) or op.mode != "constant" or any(op.before):
        return False
    return operator.parts[0].inputs[0].shape[:-1] == output.shape[:-1]


def doubled_operands(wiring: Wiring) -> Iterator[Hazard]:
    for whole in filter(changes_nothing, wiring.operators):
        x, result = runtime_inputs(whole)[0], whole.outputs[0]
        reader = next((own for own in wiring.readers[result] if x in own.inputs), None)
        if reader and isinstance(main_op(whole), ops.Slice):
            message = f"dropping {whole.origin} would give {reader.origin} one tensor twice"
            yield hazard(DUPLICATE_INPUT, whole, message, [reader], Effect.FAILED)


def merged_pieces(wiring: Wiring) -> Iterator[Hazard]:
    for split in wiring.operators:
        if split.origin.name not in SPLITS or len(split.outputs) < 2:
            continue
        ways = [wiring.way_on(piece) for piece in split.outputs if wiring.readers[piece]]
        if not all(ways) or len({way[-1] for way in ways}) != 1:
            continue
        reader = ways[0][-1]
        operands = {wiring.way_back(x)[0] for x in reader.inputs if x}
        is_join = reader.origin.name in ("ADD", "CONCATENATION") and len(operands) > 1
        if is_join and operands <= set(split.outputs):
            message = f"{reader.origin} reads only {split.origin}, and is dropped as a mere copy"
            yield hazard(SPLIT_HALVES_MERGED, split, message, (o for way in ways for o in way))


def reordered_pieces(wiring: Wiring) -> Iterator[Hazard]:
    for split in (operator for operator in wiring.operators if operator.origin.name in SPLITS):
        readers = {reader for piece in split.outputs for reader in wiring.readers[piece]}
        for piece in split.outputs[:-1]:
            if (reader := wiring.only_reader(piece)) is None or not changes_nothing(reader):
                continue
            op, is_output = main_op(reader), wiring.model.graph.is_output(reader.outputs[0])
            is_only_reader = readers == {reader} and isinstance(op, ops.Resize | ops.Concat)
            if is_only_reader or (is_output and isinstance(op, ops.Slice)):
                message = f"dropping {reader.origin} makes its piece the last of {split.origin}"
                yield hazard(SPLIT_PIECES_REORDERED, split, message, [reader])


def infinite_borders(wiring: Wiring) -> Iterator[Hazard]:
    """A PADV2 that is merged into its reader gets no shader."""
    for pad in wiring.operators:
        if isinstance(op := main_op(pad), ops.Pad) and math.isinf(op.value):
            way = wiring.way_on(pad.outputs[0]) if _pads_sides(pad) else []
            if not way or not _takes_borders(way[-1]):
                message = f"the shader of {pad.origin} has no way to spell {op.value}"
                yield hazard(INFINITE_PAD_VALUE, pad, message, effect=Effect.FAILED)
