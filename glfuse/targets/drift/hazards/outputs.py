"""LiteRT gives each output a buffer of its own, and fills it only where an operator writes it."""

from collections.abc import Iterator

from glfuse.faults.outputs import INPUT_PASSED_THROUGH, OUTPUT_LISTED_TWICE
from glfuse.ir.fault import Effect, Hazard
from glfuse.ir.graph import NO_OPERATOR
from glfuse.targets.drift.hazards.wiring import Wiring


def unwritten_outputs(wiring: Wiring) -> Iterator[Hazard]:
    graph = wiring.model.graph
    for place in wiring.model.shared_outputs:
        tensor, fault = graph.outputs[place], OUTPUT_LISTED_TWICE
        if tensor in graph.inputs:
            fault, why = INPUT_PASSED_THROUGH, "is also an input, whose values are then lost"
        else:
            why = "is listed again, and only the last listing is written"
        message = f"the output {tensor.name!r} {why}"
        yield Hazard(fault, NO_OPERATOR, tensor, message, Effect.UNWRITTEN_OUTPUT, engine="drift")
