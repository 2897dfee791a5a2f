"""Linking does not ask whether a kernel has all the coordinates of its new result."""

from glfuse.faults.fusion import LINKED_WITHOUT_BATCH
from glfuse.ir import ops
from glfuse.ir.fault import Effect, Hazard
from glfuse.ir.passes import Compilation
from glfuse.targets.planner.kernels import kernel_of


def note_batches(state: Compilation) -> None:
    for shader in state.graph:
        head, *linked = kernel_of(shader).parts
        is_written_anew = isinstance(head.node.op, ops.Elementwise | ops.WithConstant)
        if head.node.output.shape[0] > 1 or (is_written_anew and kernel_of(shader).is_linkable):
            continue
        if part := next((part for part in linked if part.node.output.shape[0] > 1), None):
            origin, host = part.node.origins[0], head.node.origins[0]
            message = f"{origin} has a batch, and is linked to {host}, which has none"
            hazard = Hazard(
                LINKED_WITHOUT_BATCH, origin, shader.output, message, Effect.NO_START, part.switch
            )
            state.trace.record(hazard)
