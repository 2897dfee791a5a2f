"""The kernels whose code does not compile, once it is known what is linked to each."""

from dataclasses import replace

from glfuse.faults.fusion import LINKED_TYPE_CHANGE, LINKED_WITHOUT_BATCH
from glfuse.faults.operators import CUMSUM_IN_HALVES
from glfuse.faults.unsupported import UNSUPPORTED
from glfuse.ir import ops
from glfuse.ir.fault import Effect, Hazard
from glfuse.ir.passes import Compilation
from glfuse.ir.tensor import FLOAT32
from glfuse.targets.planner.kernels import kernel_of


def note_uncompilable(state: Compilation) -> None:
    _note_lone_pieces(state)
    _note_batches(state)
    _note_types(state)
    _note_running_sums(state)


def _note_lone_pieces(state: Compilation) -> None:
    """Most concatenations of one tensor have been dropped by now."""
    reason = "it joins a single tensor"
    for shader in state.graph:
        node = kernel_of(shader).parts[0].node
        if isinstance(node.op, ops.Concat) and len(node.inputs) == 1:
            origin, engine = node.origins[0], state.trace.engine
            message = f"the kernel of {origin} does not compile: {reason}"
            hazard = Hazard(UNSUPPORTED, origin, node.output, message, Effect.NO_START)
            state.trace.hazards.append(replace(hazard, engine=engine, reason=reason))


def _note_batches(state: Compilation) -> None:
    """Linking does not ask whether a kernel has all the coordinates of its new result."""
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


def _note_types(state: Compilation) -> None:
    """A kernel that repeats its first operand computes in the type of whatever it stores."""
    for shader in state.graph:
        head, *linked = kernel_of(shader).parts
        node = head.node
        is_binary = isinstance(node.op, ops.Elementwise | ops.WithConstant)
        if not is_binary or kernel_of(shader).is_linkable:
            continue
        if node.output.value_dtype == FLOAT32 != shader.output.value_dtype:
            origin, last = node.origins[0], linked[-1].node.origins[0]
            message = f"{origin} broadcasts, and {last}, which is linked to it, gives another type"
            hazard = Hazard(
                LINKED_TYPE_CHANGE, origin, node.output, message, Effect.NO_START, linked[0].switch
            )
            state.trace.record(hazard)


def _note_running_sums(state: Compilation) -> None:
    for shader in state.graph if state.options.sums_in_halves else ():
        if isinstance((node := kernel_of(shader).parts[0].node).op, ops.CumulativeSum):
            message = f"the kernel of {node.origins[0]} calls a conversion that OpenCL lacks"
            state.trace.hazard(CUMSUM_IN_HALVES, node, message, Effect.NO_START)
