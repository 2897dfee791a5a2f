"""No pass of the delegate asks whether a tensor that it removes is an output of the model."""

from glfuse.faults.fusion import OUTPUT_FUSED_AWAY
from glfuse.ir.fault import Effect
from glfuse.ir.graph import Graph, N, Node
from glfuse.ir.trace import Trace


def note_removal(
    graph: Graph[N], trace: Trace, producer: Node, effect: Effect = Effect.UNWRITTEN_OUTPUT
) -> None:
    """The latest decision removes the result of `producer`."""
    if graph.is_output(producer.output):
        outcome = "the model is rejected" if effect is Effect.NO_START else "it comes back as zeros"
        message = (
            f"the GPU's output {producer.output.name!r} has one consumer there, so "
            f"{trace.decisions[-1].pass_name} removes it and {outcome}"
        )
        readers = (
            origin for key in graph.consumers(producer.output) for origin in graph[key].origins
        )
        trace.hazard_of_decision(OUTPUT_FUSED_AWAY, producer, message, effect, tuple(readers))
