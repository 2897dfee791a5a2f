"""No rewrite asks whether a tensor that it removes is an output of the model."""

from glfuse.faults.fusion import OUTPUT_FUSED_AWAY
from glfuse.ir.fault import Effect
from glfuse.ir.graph import Graph, N, Node, joined_origins
from glfuse.ir.trace import Trace

_OUTCOMES = {
    Effect.NO_START: "the model is rejected",
    Effect.UNWRITTEN_OUTPUT: "it is never written",
    Effect.WRONG_NUMBERS: "nothing writes it",
}


def note_removal(
    graph: Graph[N], trace: Trace, producer: Node, effect: Effect = Effect.UNWRITTEN_OUTPUT
) -> None:
    """The latest decision removes the result of `producer`."""
    tensor = producer.output
    if not graph.is_output(tensor):
        return
    trace.lost_outputs.add(tensor)
    effect = trace.effects.get(OUTPUT_FUSED_AWAY, effect)
    message = (
        f"the GPU's output {tensor.name!r} has one consumer there, so "
        f"{trace.decisions[-1].pass_name} removes it and {_OUTCOMES[effect]}"
    )
    readers = joined_origins(*(graph[key] for key in graph.consumers(tensor)))
    origin = producer.last_origin
    trace.hazard_of_decision(
        OUTPUT_FUSED_AWAY, producer, message, effect, origin=origin, readers=readers
    )
