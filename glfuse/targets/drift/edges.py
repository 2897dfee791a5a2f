"""Faults in how LiteRT hands tensors to ML Drift, and takes them back."""

from glfuse.faults.outputs import INPUT_PASSED_THROUGH, OUTPUT_LISTED_TWICE
from glfuse.ir.fault import Effect, Hazard
from glfuse.ir.graph import NO_OPERATOR
from glfuse.ir.model import Model
from glfuse.ir.trace import Trace


def note_shared_outputs(model: Model, trace: Trace) -> None:
    """LiteRT gives each output its own buffer, and fills it only where an operator writes it."""
    for place in model.shared_outputs:
        tensor = model.graph.outputs[place]
        if tensor in model.graph.inputs:
            fault, why = INPUT_PASSED_THROUGH, "is also an input, whose values are then lost"
        else:
            fault, why = (
                OUTPUT_LISTED_TWICE,
                "is listed again, and only the last listing is written",
            )
        message = f"the output {tensor.name!r} {why}"
        trace.record(Hazard(fault, NO_OPERATOR, tensor, message, Effect.UNWRITTEN_OUTPUT))
