"""A comparator or a reducer as GLSL, from the same sections as any other elementwise node."""

from collections.abc import Mapping, Sequence

from glfuse.ir import ops
from glfuse.ir.graph import Graph
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor
from glfuse.native.kernels.elementwise import function_code, iterations_of, splat


def region_code(
    region: Graph[Operator], arguments: Mapping[int, str], targets: Sequence[str]
) -> str:
    """A block that assigns the results to `targets`. Arguments and results are scalars."""
    names: dict[Tensor, str] = {}
    lines = ["{"]

    def declared(tensor: Tensor) -> str:
        names[tensor] = f"term{len(names)}"
        return f"{tensor.storage.vector} {names[tensor]}"

    def value(tensor: Tensor, reader: ops.Elementwise | None = None) -> str:
        return names[tensor] if tensor.data is None else splat(tensor, reader)

    for position, argument in arguments.items():
        tensor = region.inputs[position]
        lines.append(f"{declared(tensor)} = {tensor.storage.vector}({argument});")
    for node in region:
        op = _function(node)
        code = function_code(op, node, [value(x, op) for x in node.inputs])
        lines += [f"{declared(node.output)};", "{", f"{node.output.storage.vector} value_0;"]
        lines += [*(line.text for line in code), f"{names[node.output]} = value_0;", "}"]
    lines += (f"{a} = {value(x)}.x;" for a, x in zip(targets, region.outputs, strict=True))
    return "\n".join([*lines, "}"])


def region_iterations(region: Graph[Operator]) -> int:
    return sum(iterations_of(_function(node), node) for node in region)


def _function(node: Operator) -> ops.Elementwise:
    """To reshape or broadcast one element is to copy it."""
    return node.op if isinstance(node.op, ops.Elementwise) else ops.Elementwise("copy", strict=True)
