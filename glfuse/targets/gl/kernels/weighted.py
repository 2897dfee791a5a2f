"""The delegate's convolutions and its fully connected layer.

Quirk: their dot products take all four lanes. A spare lane meets a zero weight, which hides any
finite value in it, but not a NaN or an infinity.
"""

from dataclasses import replace

from glfuse.faults.weighted import GROUPS_IGNORED
from glfuse.glsl.kernels.weights import grouped_by_output, padded_to
from glfuse.glsl.library import render
from glfuse.ir import ops
from glfuse.ir.deferred import deferred
from glfuse.ir.groups import ungrouped
from glfuse.ir.kernel import Kernel, Structure
from glfuse.ir.layout import LANES, Size3, divide_up, with_size
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor
from glfuse.targets.gl.devices import workgroup_from
from glfuse.targets.gl.kernels.context import KernelContext, NoKernel

_OWN = Structure.ONLY_DEFINITIONS
_DENSE_THREADS = 4  # that share the sum of one output slice


def weighted_kernel(op: ops.Weighted, node: Operator, context: KernelContext) -> Kernel:
    if isinstance(op, ops.Depthwise):
        return _kernel("depthwise", op, node, context)
    if isinstance(op, ops.TransposedConvolution):
        return _kernel("transposed", op, node, context)
    if isinstance(op, ops.FullyConnected):
        return replace(
            _kernel("fully_connected", op, node, context, threads=_DENSE_THREADS),
            output=_OWN,
            workload=(node.output.layout.slices, _DENSE_THREADS, 1),
            workgroup=(4, _DENSE_THREADS, 1),
            shared={"partial": 4 * _DENSE_THREADS},
        )
    depth, channels = op.weights.shape[3], node.inputs[0].shape[3]
    if depth != channels:
        if (
            not op.window.is_pointwise
            or depth % LANES
            or len(op.weights) * depth // channels % LANES
        ):
            raise NoKernel("it is a grouped convolution")
        if not context.trace.hazard(GROUPS_IGNORED, node, f"{node} treats its groups as one"):
            shape = with_size(op.weights.shape, 3, channels)
            weights = deferred(shape, op.weights.dtype, ungrouped, op.weights, channels)
            op = replace(op, weights=weights)
        elif context.device.uses_textures:  # past a row of weights lies zero, not the next row
            op = replace(op, weights=padded_to(op.weights, channels, axis=3))
    if op.window.is_pointwise:
        return _pointwise_kernel(op, node, context)
    return replace(_kernel("convolution", op, node, context), workgroup=_heavy(op, node, context))


def _kernel(
    section: str, op: ops.Weighted, node: Operator, context: KernelContext, **values: int
) -> Kernel:
    source = node.inputs[0].layout
    is_depthwise = isinstance(op, ops.Depthwise)
    whole = op if is_depthwise else replace(op, weights=padded_to(op.weights, LANES, axis=3))
    objects = {"weights": grouped_by_output(whole, 1, with_bias=False)}
    if op.bias is not None:
        objects["bias"] = Tensor.constant(op.bias, "bias")
    code = render(
        f"delegate/weighted.glsl#{section}",
        window=op.window,
        source=source,
        target=node.output.layout,
        weight_slices=divide_up(op.weights.shape[3], LANES),
        has_bias=op.bias is not None,
        half=context.half,
        **values,
    )
    iterations = op.window.taps * (2 if is_depthwise else source.slices + 2)
    if "threads" in values:
        iterations //= values["threads"]
    return Kernel(code, input=_OWN, objects=objects, iterations=iterations)


def _pointwise_kernel(op: ops.Weighted, node: Operator, context: KernelContext) -> Kernel:
    device, (width, height, slices) = context.device, node.output.layout.grid
    most = device.pointwise_pixels_fp16 if context.fp16 else device.pointwise_pixels_fp32
    pixels = next(count for count in (4, 2, 1) if count <= most and width % count == 0)
    workload = width // pixels, height, slices
    return replace(
        _kernel("pointwise", op, node, context, pixels=pixels),
        output=_OWN if pixels > 1 else Structure.AUTO,
        workload=workload,
        workgroup=_heavy(op, node, context)
        or workgroup_from(device.pointwise_workgroups, workload),
    )


def _heavy(op: ops.Weighted, node: Operator, context: KernelContext) -> Size3 | None:
    is_large = len(op.weights) >= 32 and min(node.inputs[0].shape[1:3]) > 5
    if not (context.device.heavy_convolutions and is_large):
        return None
    return (8, 4, 4) if (op.window.size, op.window.stride) == ((3, 3), (2, 2)) else (4, 8, 4)
