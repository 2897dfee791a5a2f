"""`--fusion delegate` for a model that the real delegate never sees: its passes, on our kernels.

Those passes count no buffers and spare no outputs. A kernel that they would harm is made to store
its own result, so they decline it for a reason of their own.
"""

from dataclasses import replace

from glfuse.glsl.dispatches import shader_of
from glfuse.ir import ops
from glfuse.ir.code import Line, Template
from glfuse.ir.graph import Graph
from glfuse.ir.kernel import AT_GID, Shader, Structure, output_name, value_name
from glfuse.ir.ops import Operator
from glfuse.ir.passes import Compilation
from glfuse.ir.tensor import Tensor
from glfuse.native.kernels.elementwise import elementwise_kernel, is_literal

_MOST_INPUTS = 5  # of a producer, so that the three of a `select` stay within 16 buffers
_MOST_ITERATIONS = 4096


def without_literals(node: Operator) -> Shader | None:
    """An elementwise shader whose literals are not inputs, which leaves `x * 2` a chain's link."""
    if not isinstance(node.op, ops.Elementwise):
        return None
    kernel = replace(elementwise_kernel(node.op, node, bind_literals=False), portable=True)
    inputs = tuple(tensor for tensor in node.inputs if not is_literal(tensor))
    return shader_of(replace(node, inputs=inputs), kernel)


def protect_kernels(state: Compilation) -> None:
    graph: Graph[Shader] = state.graph
    loads: dict[Tensor, tuple[int, int]] = {}  # the most buffers and loops that a producer brings
    for key in graph.walk():
        node = graph[key]
        brought = [loads.get(tensor, (1, 0)) for tensor in node.inputs]
        if node.kernel.input is not Structure.AUTO:
            brought = [(1, 0)] * len(node.inputs)
        buffers = sum(count for count, _ in brought) + len(node.kernel.objects)
        iterations = sum(count for _, count in brought) + node.kernel.iterations
        readers = graph.consumer_count(node.output)
        if node.kernel.output is not Structure.AUTO or len(node.outputs) > 1 or readers != 1:
            continue
        fits = node.inputs and buffers <= _MOST_INPUTS and iterations <= _MOST_ITERATIONS
        if fits and not graph.is_output(node.output):
            loads[node.output] = buffers, iterations
        else:
            graph.replace(key, _storing(node))


def _storing(node: Shader) -> Shader:
    store = Line(f"{Template(output_name(0), AT_GID, value_name(0))};", node.origins[0])
    source = (*node.kernel.source, store)
    return replace(
        node, kernel=replace(node.kernel, source=source, output=Structure.ONLY_DEFINITIONS)
    )
