"""The delegate's pools and its unpooling.

Quirk: the places of the maxima are integers to both kernels, and floats to everything else.
"""

from dataclasses import replace

from glfuse.faults.operators import ARGMAX_INDICES, UNPOOLING_SIZE
from glfuse.glsl.kernels import spatial
from glfuse.glsl.library import render
from glfuse.ir import ops
from glfuse.ir.kernel import Kernel, Structure
from glfuse.ir.ops import Operator
from glfuse.targets.gl.kernels.context import KernelContext, NoKernel

_FILE = "delegate/pooling.glsl"


def pool_kernel(op: ops.Pool, node: Operator, context: KernelContext) -> Kernel:
    kernel, graph = spatial.pool_kernel(op, node), context.graph
    if len(node.outputs) == 1:
        return kernel
    places = node.outputs[1]
    for reader in map(graph.__getitem__, graph.consumers(places)):
        if not isinstance(reader.op, ops.MaxUnpool) or reader.inputs[0] is places:
            raise NoKernel(f"its indices are integers, and {reader} reads floats")
    if not graph.is_output(places):
        return kernel
    message = f"{node} hands out its indices as the bits of integers, which read as zeros"
    if not context.trace.hazard(ARGMAX_INDICES, node, message):
        return kernel
    return replace(kernel, source=kernel.source + render(f"{_FILE}#raw_places"))


def unpool_kernel(op: ops.MaxUnpool, node: Operator, context: KernelContext) -> Kernel:
    graph, places = context.graph, node.inputs[1]
    writer = graph.producer(places)
    if writer is None or graph[writer].output is places:
        raise NoKernel("its indices do not come straight from a pool")
    if op.window.size != op.window.stride and not context.trace.emulates(UNPOOLING_SIZE, node):
        return spatial.unpool_kernel(op, node)
    is_raw = graph.is_output(places) and context.trace.emulates(ARGMAX_INDICES, graph[writer])
    code = render(f"{_FILE}#unpool", window=op.window, is_raw=is_raw)
    return Kernel(code, input=Structure.ONLY_DEFINITIONS)
