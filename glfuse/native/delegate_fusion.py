"""`--fusion delegate` for a model that the real delegate never sees: its passes, on our kernels.

Those passes count no buffers or lines, and spare no outputs. A kernel that they would harm is made
to store its own result, so they decline it for a reason of their own.
"""

from dataclasses import replace
from typing import NamedTuple

from glfuse.glsl.codegen.source import inlined_length
from glfuse.glsl.dispatches import shader_of
from glfuse.ir import ops
from glfuse.ir.code import Line, Template
from glfuse.ir.graph import Graph
from glfuse.ir.kernel import AT_GID, Shader, Structure, output_name, value_name
from glfuse.ir.ops import Operator
from glfuse.ir.passes import Compilation
from glfuse.ir.tensor import Tensor
from glfuse.native.fusion.grouping import MAX_INPUTS, MAX_LINES
from glfuse.native.kernels.elementwise import elementwise_kernel, is_literal


class _Load(NamedTuple):
    buffers: int
    iterations: int
    lines: int


_STORED = _Load(1, 0, 0)
# Of one producer, so that the three of a `select` stay within the limits of a shader.
_MOST = _Load(buffers=MAX_INPUTS // 3, iterations=4096, lines=MAX_LINES // 3)


def without_literals(node: Operator) -> Shader | None:
    """An elementwise shader whose literals are not inputs, which leaves `x * 2` a chain's link."""
    if not isinstance(node.op, ops.Elementwise):
        return None
    kernel = replace(elementwise_kernel(node.op, node, bind_literals=False), portable=True)
    inputs = tuple(tensor for tensor in node.inputs if not is_literal(tensor))
    return shader_of(replace(node, inputs=inputs), kernel)


def protect_kernels(state: Compilation) -> None:
    graph: Graph[Shader] = state.graph
    loads: dict[Tensor, _Load] = {}  # the most that a producer brings along
    for key in graph.walk():
        node, kernel = graph[key], graph[key].kernel
        readers = graph.consumer_count(node.output)
        if kernel.output is not Structure.AUTO or len(node.outputs) > 1 or readers != 1:
            continue
        takes_in = kernel.input is Structure.AUTO
        brought = [loads.get(tensor, _STORED) if takes_in else _STORED for tensor in node.inputs]
        alone = _Load(len(kernel.objects), kernel.iterations, inlined_length(kernel.source))
        load = _Load(*map(sum, zip(alone, *brought, strict=True)))
        fits = all(amount <= most for amount, most in zip(load, _MOST, strict=True))
        if node.inputs and fits and not graph.is_output(node.output):
            loads[node.output] = load
        else:
            graph.replace(key, _storing(node))


def _storing(node: Shader) -> Shader:
    store = Line(f"{Template(output_name(0), AT_GID, value_name(0))};", node.origins[0])
    source = (*node.kernel.source, store)
    return replace(
        node, kernel=replace(node.kernel, source=source, output=Structure.ONLY_DEFINITIONS)
    )
