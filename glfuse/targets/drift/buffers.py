"""No pass of ML Drift counts or measures its buffers, so WebGPU is the first to object."""

from itertools import accumulate

from glfuse.faults.fusion import TOO_MANY_BUFFERS
from glfuse.faults.weighted import WEIGHTS_TOO_LARGE
from glfuse.ir import ops
from glfuse.ir.fault import Effect, Hazard
from glfuse.ir.ops import Operator
from glfuse.ir.passes import Compilation
from glfuse.targets.drift.subgraphs import THIN_BLOCK
from glfuse.targets.planner.kernels import kernel_of
from glfuse.targets.planner.operations import WithRepackedWeights
from glfuse.targets.planner.parsing.context import ParseContext

_MOST_BUFFERS = 16
_MOST_BYTES = 128 << 20  # in one buffer: all that WebGPU promises
_WITH_TABLES = ("EMBEDDING_LOOKUP", "FULLY_CONNECTED", "GATHER")
_WITH_WEIGHTS_AND_BIAS = {"fully_connected_int8", THIN_BLOCK, "winograd_backward"}


def note_large_weights(context: ParseContext) -> None:
    operands = filter(None, context.operator.inputs) if context.origin.name in _WITH_TABLES else ()
    floats = (x.data for x in operands if x.data is not None and x.scales is None)
    if (size := max((values.nbytes for values in floats), default=0)) > _MOST_BYTES:
        words = f"has {size / 2**20:,.0f} MiB of weights in fp32, and a buffer holds 128"
        context.hazard(WEIGHTS_TOO_LARGE, words, Effect.FAILED, excess=size // _MOST_BYTES)


def count_buffers(state: Compilation) -> None:
    for shader in state.graph:
        parts = kernel_of(shader).parts
        counts = list(accumulate(_buffers_of(part.node) for part in parts))
        if counts[-1] <= _MOST_BUFFERS:
            continue
        fitting = sum(count <= _MOST_BUFFERS for count in counts)
        message = (
            f"the kernel from {shader.origins[0]} to {shader.last_origin} needs {counts[-1]} "
            f"buffers of constants, and WebGPU allows {_MOST_BUFFERS}"
        )
        hazard = Hazard(
            TOO_MANY_BUFFERS,
            parts[fitting].node.origins[0],
            shader.output,
            message,
            Effect.FAILED,
            parts[fitting].switch,
            sites=(parts[fitting - 1].node.last_origin,),
            excess=counts[-1] - _MOST_BUFFERS,
        )
        state.trace.record(hazard, shader)


def _buffers_of(node: Operator) -> int:
    """Its other operands travel as textures or as uniforms."""
    match op := node.op:
        case ops.WithConstant():
            return int(op.kind == "per-channel" and op.function != "prelu")
        case ops.Weighted():
            has_buffer_of_weights = isinstance(op, ops.Convolution | ops.FullyConnected)
            return has_buffer_of_weights + (op.bias is not None)
        case WithRepackedWeights():
            return 1
    return 2 if node.label in _WITH_WEIGHTS_AND_BIAS else 0
