"""The delegate's view of a model: what it takes, how it reads that, and how it rewrites it."""

from dataclasses import dataclass

from glfuse.delegate.parsing.operators import parse
from glfuse.delegate.partition import partition
from glfuse.delegate.rewrites import landmarks
from glfuse.delegate.rewrites import simplification as rewrites
from glfuse.delegate.rewrites.quantization import insert_quantization
from glfuse.ir.graph import Graph, Origin
from glfuse.ir.model import Model
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor
from glfuse.ir.trace import Refusal, Trace


@dataclass(frozen=True)
class Delegated:
    graph: Graph[Operator]
    counterparts: dict[Tensor, Tensor]
    on_cpu: dict[Origin, Refusal]


def delegate_graph(model: Model, trace: Trace) -> Delegated:
    part = partition(model, trace)
    graph, counterparts = parse(part, trace)
    trace.finish_stage("import", graph)
    landmarks.drop_wrappers(graph, trace)
    graph = insert_quantization(graph)
    for rewrite in rewrites.IN_ORDER:
        rewrite(graph, trace)
    trace.finish_stage("simplify", graph)
    # The delegate copies the graph before it fuses, which puts consumers in node order.
    return Delegated(graph.with_nodes(graph), counterparts, part.on_cpu)
