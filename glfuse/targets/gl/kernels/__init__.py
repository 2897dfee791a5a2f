"""The kernels of `delegate`: the real ones' structures, workloads and arithmetic, quirks included.

Tensors here are (1, height, width, channels).
"""

from glfuse.faults.operators import LANDMARKS_ROTATION
from glfuse.faults.unsupported import UNSUPPORTED, with_operands
from glfuse.glsl.dispatches import shader_of
from glfuse.glsl.kernels import landmarks, spatial
from glfuse.ir import ops
from glfuse.ir.fault import Effect, Hazard
from glfuse.ir.kernel import Kernel, Shader, Structure
from glfuse.ir.ops import Operator
from glfuse.ir.options import KEEP_FP32
from glfuse.ir.passes import Compilation
from glfuse.targets.gl.devices import DEVICES
from glfuse.targets.gl.kernels import elementwise, movement, pooling, reductions, weighted
from glfuse.targets.gl.kernels.context import KernelContext, NoKernel

# Holds the place of a node that has no kernel, so that the rest can still be planned.
_MISSING = Kernel((), Structure.ONLY_DEFINITIONS, Structure.ONLY_DEFINITIONS, runs=False)


def choose_kernels(state: Compilation) -> None:
    graph, options, trace = state.graph, state.options, state.trace

    def shader(node: Operator) -> Shader:
        rounds = options.fp16 and trace.allows(KEEP_FP32, node)
        context = KernelContext(DEVICES[options.device], options.fp16, rounds, graph, trace)
        try:
            return shader_of(node, _kernel(node, context))
        except NoKernel as failure:
            outcome = "fails" if failure.fault is UNSUPPORTED else "aborts the process"
            origin, fault, reason = node.origins[0], failure.fault, str(failure)
            message = f"the delegate {outcome} on {with_operands(origin, node.inputs)}: {reason}"
            hazard = Hazard(fault, origin, node.output, message, Effect.NO_START, reason=reason)
            if trace.emulates(fault, node):
                trace.hazards.append(hazard)
            return shader_of(node, _MISSING)

    state.graph = graph.with_nodes(map(shader, graph))


def _kernel(node: Operator, context: KernelContext) -> Kernel:
    op = node.op
    if isinstance(op, ops.Unrunnable):
        raise NoKernel(op.reason)
    if any(tensor.data is not None for tensor in node.inputs):
        raise NoKernel("its constant operand becomes a node, and there is no shader for that")
    match op:
        case ops.Elementwise():
            return elementwise.runtime_kernel(op, node, context)
        case ops.WithConstant():
            return elementwise.constant_kernel(op, node, context)
        case ops.Lstm():
            return elementwise.lstm_kernel(node, context)
        case ops.Weighted():
            return weighted.weighted_kernel(op, node, context)
        case ops.Reduce():
            return reductions.mean_kernel(op, node, context)
        case ops.Softmax():
            return reductions.softmax_kernel(node)
        case ops.Pool():
            return pooling.pool_kernel(op, node, context)
        case ops.MaxUnpool():
            return pooling.unpool_kernel(op, node, context)
        case ops.Resize():
            if any(
                new < old for new, old in zip(node.output.shape, node.inputs[0].shape, strict=True)
            ):
                raise NoKernel("it makes the map smaller")
            return spatial.resize_kernel(op, node, context.half)
        case ops.TransformTensor() | ops.Resample():
            return spatial.warp_kernel(node, context.half)
        case ops.LandmarksToMatrix():
            message = f"{node} does not rotate when its two landmarks share an x or a y"
            if not context.trace.hazard(LANDMARKS_ROTATION, node, message):
                return landmarks.to_matrix_kernel(op, node)
            return landmarks.to_matrix_kernel(op, node, no_slope="axis.x == 0.0 || axis.y == 0.0")
        case ops.TransformLandmarks():
            return landmarks.transform_kernel(op, node)
    return movement.movement_kernel(node)
