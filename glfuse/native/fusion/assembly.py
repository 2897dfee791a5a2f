"""Writes the shader of a group. Each tensor is bound once, however many of its nodes read it."""

from itertools import zip_longest

from glfuse.ir.code import Code, Line, Template, braced, edited, expand, identifiers
from glfuse.ir.graph import joined_origins
from glfuse.ir.kernel import Kernel, Shader, Structure, input_name, load_line, value_name
from glfuse.ir.literals import parameter_literal
from glfuse.ir.tensor import Tensor
from glfuse.native.costs import Costs, invocations
from glfuse.native.fusion.grouping import Group


def assemble(group: Group, costs: Costs) -> Shader:
    members = [*group.recomputed[::-1], *filter(None, [group.root]), *group.tail[::-1]]
    if len(members) == 1:
        return members[0]
    writer = _Writer(members)
    functions = [line for node in group.recomputed[::-1] for line in writer.function(node)]
    output = group.last.output
    if group.root is None:
        source = (*writer.tail(group), Line(f"{value_name(0)} = {writer.held[output]};"))
    elif group.tail:
        argument = writer.hold(group.root.output)
        heading = f"{output.storage.vector} epilogue(ivec3 gid, {argument}) {{"
        functions += braced((*writer.tail(group), Line(f"return {writer.held[output]};")), heading)
        source = writer.redirected(group.root, group.root.kernel.source, epilogue=True)
    else:
        source = writer.redirected(group.root, group.root.kernel.source)
    host = group.root or group.last
    kernel = Kernel(
        source,
        Structure.ONLY_DEFINITIONS,
        host.kernel.output,
        host.kernel.workload,
        host.kernel.workgroup,
        objects=writer.objects,
        functions=tuple(functions),
        iterations=max(host.kernel.iterations, round(group.iterations / invocations(host, costs))),
        has_unknown_loops=any(member.kernel.has_unknown_loops for member in members),
        portable=all(member.kernel.portable for member in members),
    )
    ordered = sorted(members, key=lambda member: member.last_origin)
    label = "+".join(member.label for member in ordered)
    return Shader(label, tuple(writer.inputs), (output,), joined_origins(host, *ordered), kernel)


class _Writer:
    def __init__(self, members: list[Shader]) -> None:
        self._numbers = {member.output: number for number, member in enumerate(members)}
        self._functions: dict[Tensor, str] = {}
        self.held: dict[Tensor, str] = {}  # in local variables of the tail
        self.inputs: dict[Tensor, str] = {}
        self.objects: dict[str, Tensor] = {}

    def hold(self, tensor: Tensor) -> str:
        """The declaration of the variable that holds a tensor."""
        self.held[tensor] = f"result{self._numbers[tensor]}"
        return f"{tensor.storage.vector} {self.held[tensor]}"

    def function(self, node: Shader) -> Code:
        name = self._functions[node.output] = f"compute{self._numbers[node.output]}"
        code = (*self._evaluation(node), Line(f"return {value_name(0)};"))
        return braced(code, f"{node.output.storage.vector} {name}(ivec3 gid) {{")

    def tail(self, group: Group) -> Code:
        lines: list[Line] = []
        for node in group.tail[::-1]:
            lines.append(Line(f"{self.hold(node.output)};", node.origins[0]))
            keep = Line(f"{self.held[node.output]} = {value_name(0)};", node.origins[0])
            lines += braced((*self._evaluation(node), keep))
        return tuple(lines)

    def _evaluation(self, node: Shader) -> Code:
        """Code that leaves the node's result at `gid` in a `value_0` of its own."""
        origin, source = node.origins[0], node.kernel.source
        if node.kernel.input is Structure.AUTO:
            source = (*(load_line(i, i, origin) for i in range(len(node.inputs))), *source)
        named = identifiers(source) | {value_name(0)}
        types = ((a or b).storage.vector for a, b in zip_longest(node.outputs, node.inputs))
        values = [
            Line(f"{vector} {value_name(i)} = {vector}(0);", origin)
            for i, vector in enumerate(types)
            if value_name(i) in named
        ]
        return (*values, *self.redirected(node, source))

    def redirected(self, node: Shader, source: Code, epilogue: bool = False) -> Code:
        def redirect(template: Template) -> object:
            name, indices, value = template
            if not indices:
                parameter = node.parameter(name)
                return template if parameter is None else parameter_literal(parameter)
            tensor, place = node.bindings[name], f"ivec3({', '.join(indices)})"
            if value is not None:
                return template._replace(value=f"epilogue({place}, {value})" if epilogue else value)
            if name in node.kernel.objects:
                name = f"{name}{self._numbers[node.output]}"
                self.objects[name] = tensor
                return Template(name, indices)
            if tensor in self._functions:
                return f"{self._functions[tensor]}({place})"
            if tensor in self.held:
                return self.held[tensor]
            return Template(self.inputs.setdefault(tensor, input_name(len(self.inputs))), indices)

        return edited(source, lambda text: expand(text, redirect))
