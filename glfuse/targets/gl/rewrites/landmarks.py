"""MediaPipe's landmark operators have kernels only inside the wrappers that its models use."""

from dataclasses import replace

from glfuse.ir import ops
from glfuse.ir.graph import Graph
from glfuse.ir.ops import Operator
from glfuse.ir.trace import Trace
from glfuse.targets.gl.rewrites.edits import absorb_follower, bypass

PASS = "unwrap_landmarks"


def drop_wrappers(graph: Graph[Operator], trace: Trace) -> None:
    for key in graph.walk():
        op = graph[key].op
        if isinstance(op, ops.TransformLandmarks):
            _unwrap_transform(graph, trace, key)
        elif isinstance(op, ops.LandmarksToMatrix):
            _unwrap_matrix(graph, trace, key, op)


def _feeder(graph: Graph[Operator], key: int | None, label: str) -> int | None:
    producer = None if key is None else graph.producer(graph[key].inputs[0])
    return producer if producer is not None and graph[producer].label == label else None


def _refuse(graph: Graph[Operator], key: int, wrapper: str) -> None:
    node = graph[key]
    graph.replace(key, replace(node, op=ops.Unrunnable(node.label, f"it runs only {wrapper}")))


def _unwrap_transform(graph: Graph[Operator], trace: Trace, key: int) -> None:
    node = graph[key]
    before, after = _feeder(graph, key, "reshape"), graph.consumers(node.output)
    if before is None or [graph[reader].label for reader in after] != ["reshape"]:
        _refuse(graph, key, "between two reshapes")
    elif trace.decide(PASS, f"{node} works on the flat list itself", node, graph[after[0]]):
        absorb_follower(graph, trace, key, after[0], node.op)
        bypass(graph, before)


def _unwrap_matrix(
    graph: Graph[Operator], trace: Trace, key: int, op: ops.LandmarksToMatrix
) -> None:
    mul = _feeder(graph, key, "mul")
    reshape = _feeder(graph, mul, "reshape")
    scale = None if mul is None else graph[mul].op
    is_scaled = isinstance(scale, ops.WithConstant) and scale.kind == "scalar"
    if mul is None or reshape is None or not isinstance(scale, ops.WithConstant) or not is_scaled:
        _refuse(graph, key, "after a reshape and a multiplication by a scalar")
    elif trace.decide(PASS, f"{graph[key]} scales the flat list itself", graph[mul], graph[key]):
        graph.replace(key, replace(graph[key], op=replace(op, multiplier=scale.constant.item())))
        bypass(graph, reshape)
        bypass(graph, mul)
