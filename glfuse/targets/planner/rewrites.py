"""The graph rewrites that the GL delegate lacks, or makes otherwise."""

from dataclasses import replace

from glfuse.faults.padding import PAD_MERGED_INTO_POOL, PAD_VALUE_IGNORED
from glfuse.faults.splitting import SPLIT_HALVES_MERGED
from glfuse.ir import ops
from glfuse.ir.fault import Effect
from glfuse.ir.graph import Graph
from glfuse.ir.layout import LANES
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor
from glfuse.ir.trace import Refusal, Trace
from glfuse.targets.gl.outputs import note_removal
from glfuse.targets.gl.rewrites.edits import (
    absorb_follower,
    absorb_leader,
    bypass,
    is_split,
    take_over_outputs,
)
from glfuse.targets.gl.walk import walk_pairs
from glfuse.targets.planner.operations import ROUNDING

_LOWEST = -3.4e38


def insert_rounding(graph: Graph[Operator], trace: Trace) -> Graph[Operator]:
    """A quantized model is computed in floats, and rounded wherever the file stores integers."""
    nodes: list[Operator] = []
    rounded: dict[Tensor, Tensor] = {}
    for node in graph:
        outputs, roundings = [], list[Operator]()
        for tensor in node.outputs:
            raw = tensor
            if node.label != ROUNDING and tensor.quantization and graph.consumer_count(tensor):
                twin = Tensor(f"{tensor.name}/float", tensor.shape)
                raw, rounded[tensor] = (tensor, twin) if graph.is_output(tensor) else (twin, tensor)
                op = ops.Elementwise(ROUNDING)
                roundings.insert(0, Operator.of(op, [raw], rounded[tensor], node))
            outputs.append(raw)
        inputs = tuple(rounded.get(tensor, tensor) for tensor in node.inputs)
        nodes += [replace(node, inputs=inputs, outputs=tuple(outputs)), *roundings]
    return graph.with_nodes(nodes)


def drop_followers(label: str, graph: Graph[Operator], trace: Trace) -> None:
    """Quirk: it takes a sum or a concat for a copy if one node writes all its operands."""

    def is_taken_for_copy(node: Operator) -> bool:
        if node.label == "resize":
            return node.inputs[0].shape == node.output.shape
        return node.label != "add" or len(node.inputs) > 1

    def rewrite(first: int, second: int) -> bool:
        a, b = graph[first], graph[second]
        if b.label != label or not is_taken_for_copy(b):
            return False
        verdict = f"{b} reads only {a}, and is taken for a copy"
        if not trace.decide("drop_no_op", verdict, a, b):
            return False
        if len(b.inputs) == 1:
            absorb_follower(graph, trace, first, second, a.op)
        else:
            _note_merged_pieces(graph, trace, a, b)
            take_over_outputs(graph, first, second, a.op)
        return True

    walk_pairs(graph, rewrite)


def _note_merged_pieces(
    graph: Graph[Operator], trace: Trace, split: Operator, join: Operator
) -> None:
    trace.lost_outputs.update(join.inputs)
    if not is_split(split):
        return
    message = f"{join} reads only {split}, and is dropped as a mere copy"
    trace.hazard_of_decision(SPLIT_HALVES_MERGED, split, message)
    for piece in filter(graph.is_output, join.inputs):  # it is lost besides
        node = replace(split, outputs=(piece,))
        trace.hazard_of_decision(SPLIT_HALVES_MERGED, node, message, Effect.UNWRITTEN_OUTPUT)


def drop_whole_splits(graph: Graph[Operator], trace: Trace) -> None:
    """What is left of a split whose concat was dropped gets no kernel."""
    for key in graph.walk():
        node = graph[key]
        if node.label != "split" or [t.shape for t in node.outputs] != [node.inputs[0].shape]:
            continue
        producer, verdict = graph.producer(node.inputs[0]), f"{node} has a single piece"
        if not graph.is_output(node.output):
            trace.decide("drop_no_op", verdict, node)
            bypass(graph, key)
        elif producer is not None and graph.consumer_count(node.inputs[0]) == 1:
            trace.decide("drop_no_op", verdict, graph[producer], node)
            absorb_follower(graph, trace, producer, key, graph[producer].op)


def drop_reshapes(graph: Graph[Operator], trace: Trace) -> None:
    for key in graph.walk():
        node = graph[key]
        if node.label != "reshape" or node.inputs[0].shape != node.output.shape:
            continue
        verdict: Refusal | str = f"{node} changes nothing"
        readers = map(graph.__getitem__, graph.consumers(node.output))
        if twice := next((reader for reader in readers if node.inputs[0] in reader.inputs), None):
            verdict = Refusal("duplicate_input", f"{twice} would read one tensor twice")
        elif graph.is_output(node.output):
            verdict = Refusal("model_output", f"{node} writes a model output")
        if trace.decide("drop_no_op", verdict, node):
            bypass(graph, key)


def merge_reshapes(graph: Graph[Operator], trace: Trace) -> None:
    def rewrite(first: int, second: int) -> bool:
        a, b = graph[first], graph[second]
        if not a.label == b.label == "reshape":
            return False
        verdict: Refusal | str = f"{a} reshapes for {b} too"
        if graph.is_output(a.output):
            verdict = Refusal("model_output", f"{a} writes a model output")
        if applied := trace.decide("merge_reshapes", verdict, a, b):
            absorb_follower(graph, trace, first, second, a.op)
        return applied

    walk_pairs(graph, rewrite)


def merge_pads(kind: type[ops.Op], graph: Graph[Operator], trace: Trace) -> None:
    def rewrite(first: int, second: int) -> bool:
        pad, node = graph[first], graph[second]
        op = node.op
        if not isinstance(op, kind) or not isinstance(op, ops.Weighted | ops.Pool):
            return False
        amounts = ops.zero_border(_as_zeros(pad))
        if not amounts or not trace.decide("merge_pad", f"{node} pads by itself", pad, node):
            return False
        _note_border(trace, pad, node)
        absorb_leader(
            graph, trace, first, second, replace(op, window=op.window.padded_by(*amounts))
        )
        return True

    walk_pairs(graph, rewrite)


def _as_zeros(node: Operator) -> Operator:
    """Quirk: no rewrite looks at the value of a border."""
    return replace(node, op=replace(node.op, value=0)) if isinstance(node.op, ops.Pad) else node


def _note_border(trace: Trace, pad: Operator, reader: Operator) -> None:
    assert isinstance(pad.op, ops.Pad)
    if pad.inputs[0].shape == pad.output.shape:
        return
    words = f"{reader} takes over the border of {pad}"
    if not isinstance(reader.op, ops.Pool):
        if pad.op.value:
            trace.hazard_of_decision(PAD_VALUE_IGNORED, pad, f"{words}, and makes it 0")
    elif reader.op.function != "max" or pad.op.value > _LOWEST:
        trace.hazard_of_decision(PAD_MERGED_INTO_POOL, reader, f"{words}, and skips it")


def pool_to_mean(graph: Graph[Operator], trace: Trace) -> None:
    for key in graph.walk():
        node = graph[key]
        if not isinstance(op := node.op, ops.Pool) or op.function != "mean":
            continue
        is_whole = op.window.size == node.inputs[0].shape[1:3] and not op.window.is_padded
        if is_whole and trace.decide("pool_to_mean", f"{node} averages a whole map", node):
            graph.replace(key, replace(node, label="reduce_mean", op=ops.Reduce("mean", (1, 2))))


def merge_pad_into_sum(graph: Graph[Operator], trace: Trace) -> None:
    for key in graph.walk():
        pad = graph[key]
        if not _appends_channels(pad) or graph.consumer_count(pad.output) != 1:
            continue
        total = graph[graph.consumers(pad.output)[0]]
        if total.label != "add" or isinstance(total.op, ops.WithConstant):
            continue
        verdict: Refusal | str = f"{total} takes the missing channels for zeros, without {pad}"
        if pad.inputs[0].shape[3] % LANES:
            verdict = Refusal("partial_slice", f"the input of {pad} ends within a slice")
        if trace.decide("merge_pad", verdict, pad, total):
            _note_border(trace, pad, total)
            note_removal(graph, trace, pad)
            bypass(graph, key)


def _appends_channels(node: Operator) -> bool:
    is_plain = _as_zeros(node).op == ops.Pad((0, 0, 0, 0))
    return is_plain and node.inputs[0].shape[:3] == node.output.shape[:3]
