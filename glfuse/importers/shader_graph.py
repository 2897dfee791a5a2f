"""Reads a shader graph written by hand, in TOML. docs/internals/shader-graphs.md has the format."""

import math
import tomllib
from collections.abc import Sequence
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta

from glfuse.base.errors import InputError
from glfuse.base.limits import MAX_NODES, require_count
from glfuse.importers.macros import with_own_macros
from glfuse.importers.ordering import Wiring, execution_order
from glfuse.ir.code import TemplateError, identifiers, parse_code, templates
from glfuse.ir.graph import Graph, Origin
from glfuse.ir.kernel import Kernel, Shader, Structure
from glfuse.ir.layout import Shape
from glfuse.ir.literals import parameter_storage
from glfuse.ir.tensor import FLOAT32, Tensor, require_size

FORMAT = 1

_Size = Annotated[int, Meta(ge=1, le=1 << 24)]
_Shape = Annotated[tuple[_Size, ...], Meta(max_length=4)]
_Names = Annotated[tuple[str, ...], Meta(min_length=1)]
_Identifier = Annotated[str, Meta(pattern=r"^(?!gl_|(in|out)put_data_|value_\d)[A-Za-z]\w*\Z")]
_Vector = Annotated[tuple[int | float, ...], Meta(min_length=2, max_length=4)]


class _Object(msgspec.Struct, forbid_unknown_fields=True):
    values: tuple[float, ...]
    shape: _Shape | None = None


class _Node(msgspec.Struct, forbid_unknown_fields=True):
    label: str
    inputs: _Names
    outputs: _Names
    source: str
    shape: _Shape | None = None  # of each output; by default that of the first input
    input: Structure = Structure.AUTO
    output: Structure = Structure.AUTO
    workload: tuple[_Size, _Size, _Size] | None = None
    workgroup: tuple[_Size, _Size, _Size] | None = None
    parameters: dict[_Identifier, bool | int | float | _Vector] = {}
    objects: dict[_Identifier, _Object] = {}
    shared: dict[_Identifier, _Size] = {}


class _Document(msgspec.Struct, forbid_unknown_fields=True):
    format: int
    outputs: _Names
    inputs: dict[str, _Shape]
    node: list[_Node]


class ShaderGraphFile:
    def __init__(self, text: str) -> None:
        document = _parsed(text)
        require_count(len(document.node), "nodes", MAX_NODES)
        tensors = {
            name: Tensor(name, shape, index=index)
            for index, (name, shape) in enumerate(document.inputs.items())
        }
        self.inputs = tuple(tensors.values())
        self.dynamic_axes: tuple[tuple[int, ...], ...] = ((),) * len(self.inputs)
        wirings = [
            Wiring(Origin(position, node.label), node.inputs, node.outputs)
            for position, node in enumerate(document.node)
        ]
        shaders = []
        for position in execution_order(wirings, document.inputs, document.outputs, str):
            origin = wirings[position].origin
            try:
                shaders.append(_shader(document.node[position], origin, tensors))
            except (InputError, TemplateError) as error:
                raise InputError(f"node {origin}: {error}") from None
        for tensor in tensors.values():
            require_size(tensor.shape, tensor.name)
        self._graph = Graph(self.inputs, (tensors[name] for name in document.outputs), shaders)

    def model(self, input_shapes: Sequence[Shape]) -> Graph[Shader]:
        return self._graph


def _parsed(text: str) -> _Document:
    try:
        fields = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f"it is not a .tflite model, HLO text or a shader graph: {error}"
        ) from None
    if fields.get("format", FORMAT) != FORMAT:
        raise InputError(f"it is in format {fields['format']!r}, and this glfuse reads {FORMAT}")
    try:
        return msgspec.convert(fields, _Document)
    except msgspec.ValidationError as error:
        raise InputError(f"it is not a valid shader graph: {error}") from None


def _shader(node: _Node, origin: Origin, tensors: dict[str, Tensor]) -> Shader:
    inputs = tuple(tensors[name] for name in node.inputs)
    if len(set(inputs)) < len(inputs):
        raise InputError("it takes one tensor twice, which the delegate's graph cannot hold")
    names = [*node.parameters, *node.objects, *node.shared]
    if len(set(names)) < len(names):
        raise InputError("a parameter, an object or a shared variable shares its name with another")
    for name in node.outputs:
        shape = inputs[0].shape if node.shape is None else node.shape
        tensors[name] = Tensor(name, shape, index=len(tensors))
    outputs = tuple(tensors[name] for name in node.outputs)
    stores_all = node.output is Structure.AUTO and not node.workload and "return" not in node.source
    for name, value in node.parameters.items():
        _require_32_bits(name, value if isinstance(value, tuple) else (value,))
    source = with_own_macros(parse_code(node.source, origin))
    kernel = Kernel(
        source,
        node.input,
        node.output,
        node.workload,
        node.workgroup,
        node.parameters,
        {name: _constant(name, entry) for name, entry in node.objects.items()},
        node.shared,
        has_unknown_loops=not identifiers(source).isdisjoint(("for", "while")),
        may_leave_gaps=not stores_all,
    )
    templates(kernel.source)  # raises if one is malformed
    if math.prod(node.workload or ()) > 4 * max(outputs[0].size, 1 << 16):
        raise InputError(f"its workload {list(node.workload or ())} is far larger than its output")
    return Shader(node.label, inputs, outputs, (origin,), kernel)


def _require_32_bits(name: str, parts: Sequence[float]) -> None:
    if parameter_storage(parts) is None:
        raise InputError(
            f"its parameter {name} fits neither GLSL's int nor its uint; "
            "write it with a decimal point to make it a float"
        )


def _constant(name: str, entry: _Object) -> Tensor:
    shape = entry.shape or (len(entry.values),)
    if not entry.values or math.prod(shape) != len(entry.values):
        raise InputError(f"its object {name} has {len(entry.values)} values for {list(shape)}")
    with np.errstate(over="ignore"):
        return Tensor.constant(np.array(entry.values, FLOAT32).reshape(shape), name)
