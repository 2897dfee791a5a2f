"""The steps between kernels and a plan that every mode takes."""

import math
from collections.abc import Callable
from dataclasses import replace

from glfuse.ir.code import attributed
from glfuse.ir.graph import Graph, Node
from glfuse.ir.kernel import Kernel, Shader
from glfuse.ir.layout import Size3
from glfuse.ir.options import KEEP_FP32, PlanOptions
from glfuse.ir.plan import Dispatch
from glfuse.ir.tensor import FLOAT32, Tensor
from glfuse.ir.trace import Trace

_FLAT_WORKGROUP = 64
_SMALLEST_WORKGROUP = 8  # one vector of a CPU
_LEAST_WORKGROUPS = 8  # so that small workloads still spread over the cores


def shader_of(node: Node, kernel: Kernel) -> Shader:
    kernel = replace(kernel, source=attributed(kernel.source, node.origins[0]))
    return Shader(node.label, node.inputs, node.outputs, node.origins, kernel)


def dispatch_of(shader: Shader, default_workgroup: Callable[[Size3], Size3]) -> Dispatch:
    kernel = shader.kernel
    if kernel.workgroup or not kernel.portable:
        is_row = kernel.portable and not kernel.shared and (kernel.workgroup or ())[1:] == (1, 1)
        return Dispatch(shader, kernel.workgroup or default_workgroup(shader.workload), flat=is_row)
    size = _FLAT_WORKGROUP
    while size > _SMALLEST_WORKGROUP and size * _LEAST_WORKGROUPS > math.prod(shader.workload):
        size //= 2
    return Dispatch(shader, (size, 1, 1), flat=True)


def stored_as_halves(graph: Graph[Shader], options: PlanOptions, trace: Trace) -> frozenset[Tensor]:
    """In fp16: weights, and every float tensor but the model's inputs and outputs."""
    if not options.fp16:
        return frozenset()
    halves = (
        tensor
        for shader in graph
        if trace.allows(KEEP_FP32, shader)
        for tensor in (*shader.outputs, *shader.kernel.objects.values())
    )
    return frozenset(t for t in halves if t.value_dtype == FLOAT32 and not graph.is_output(t))
