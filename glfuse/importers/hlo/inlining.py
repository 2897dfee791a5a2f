"""Writes a module's computations out as operator graphs. Calls and tuples leave no nodes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

from glfuse.base.errors import InputError, require
from glfuse.importers.hlo import arithmetic, movement, systems  # noqa: F401
from glfuse.importers.hlo.literals import literal_values
from glfuse.importers.hlo.reader import (
    CONVERTERS,
    InstructionReader,
    Value,
    structured,
    tensors_of,
    type_of,
)
from glfuse.importers.hlo.syntax import (
    Computation,
    Instruction,
    LocatedError,
    Module,
    Type,
    describe,
    leaves,
    located,
)
from glfuse.ir import ops, xla
from glfuse.ir.builder import Builder
from glfuse.ir.graph import Graph, Origin
from glfuse.ir.model import FileOperator
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor
from glfuse.reference import evaluate_operator

_CALLS = {"call": "to_apply", "fusion": "calls"}
_IDENTITIES = ("copy", "opt-barrier")
_STRUCTURAL = ("parameter", "constant", "tuple", "get-tuple-element", *_CALLS, *_IDENTITIES)


@dataclass
class Shared:
    """What the graphs of one module share."""

    module: Module
    operators: int = 0
    constants: dict[int | None, Value] = field(default_factory=dict)  # by their place in the text


class Writer:
    """Writes one graph."""

    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        self._producers: dict[Tensor, Operator] = {}
        self.operators: list[FileOperator] = []

    def producer(self, tensor: Tensor) -> Operator | None:
        return self._producers.get(tensor)

    def region(
        self, name: str, takes: Sequence[Type] | None = None
    ) -> tuple[Graph[Operator], Type]:
        computation, writer = self._computation(name, takes), Writer(self._shared)
        arguments = parameters_of(computation)
        result = writer.inline(computation, arguments)
        return writer.graph(tensors_of(arguments), tensors_of(result)), type_of(result)

    def graph(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Graph[Operator]:
        """Broadcast constants that all their readers took as literals are left out."""
        read = {*outputs, *(t for o in self.operators for part in o.parts for t in part.inputs)}
        self.operators = [
            operator
            for operator in self.operators
            if operator.parts[0].op != xla.Broadcast(()) or not read.isdisjoint(operator.outputs)
        ]
        return Graph(inputs, outputs, (part for o in self.operators for part in o.parts))

    def inline(self, computation: Computation, arguments: Sequence[Value]) -> Value:
        pairs = zip(computation.parameters, arguments, strict=True)
        values = {parameter.name: argument for parameter, argument in pairs}
        for instruction in computation.instructions:
            with located(instruction.token, f"{instruction.opcode} {instruction.name}: "):
                if instruction.opcode != "parameter":
                    values[instruction.name] = self._value(instruction, values)
        return values[computation.root.name]

    def add(self, builder: Builder, results: Sequence[Tensor]) -> list[Tensor]:
        """Make what a builder has written one operator of the file, with these results."""
        position = self._shared.operators
        self._shared.operators += 1
        origin = builder.origins[0]._replace(position=position)
        names = _names(builder.name, len(results))
        outputs = [
            Tensor(n, t.shape, t.dtype, index=position) for n, t in zip(names, results, strict=True)
        ]
        parts = tuple(replace(n, origins=(origin,)) for n in builder.finish(results, outputs))
        self._producers |= {tensor: part for part in parts for tensor in part.outputs}
        written = {tensor for part in parts for tensor in part.outputs}
        inputs = dict.fromkeys(t for part in parts for t in part.inputs if t not in written)
        if parts:
            self.operators.append(FileOperator(origin, 1, None, (*inputs,), (*outputs,), parts))
        return outputs

    def _computation(self, name: str, takes: Sequence[Type] | None) -> Computation:
        computation = self._shared.module.computations.get(name.lstrip("%"))
        if computation is None:
            raise InputError(f"there is no computation {name}")
        declared = tuple(parameter.type for parameter in computation.parameters)
        if takes is not None and declared != tuple(takes):
            raise InputError(
                f"{name} takes {describe(declared)}, but gets {describe(tuple(takes))}"
            )
        return computation

    def _value(self, instruction: Instruction, known: dict[str, Value]) -> Value:
        builder = Builder(instruction.name, (Origin(self._shared.operators, instruction.opcode),))
        reader = InstructionReader(instruction, _operand_values(instruction, known), builder, self)
        if instruction.opcode in _STRUCTURAL:
            value = self._structural(reader)
        elif converter := CONVERTERS.get(instruction.opcode):
            value = self._written(builder, converter(reader))
        else:
            near = get_close_matches(instruction.opcode, [*CONVERTERS, *_STRUCTURAL], 1, 0.8)
            raise InputError(
                "glfuse does not know this opcode" + "".join(f"; is it {n}?" for n in near)
            )
        if (found := type_of(value)) != instruction.type:
            raise InputError(
                f"it gives {describe(found)}, but is declared {describe(instruction.type)}"
            )
        return value

    def _structural(self, reader: InstructionReader) -> Value:
        instruction, values = reader.instruction, reader.values
        if instruction.opcode == "constant":
            return self._constant(instruction)
        if instruction.opcode == "tuple":
            return tuple(values)
        if attribute := _CALLS.get(instruction.opcode):
            callee = self._computation(reader.text(attribute), [type_of(x) for x in values])
            return self.inline(callee, values)
        require(len(values) == 1, f"it takes 1 operand, not {len(values)}")
        return values[0] if instruction.opcode in _IDENTITIES else self._element(reader)

    def _constant(self, instruction: Instruction) -> Value:
        constants, place = self._shared.constants, instruction.token.start_pos
        if place not in constants:
            arrays = literal_values(instruction.literal, instruction.type)
            tensors = (Tensor.constant(array, instruction.name) for array in arrays)
            constants[place] = structured(instruction.type, tensors)
        return constants[place]

    def _element(self, reader: InstructionReader) -> Value:
        (whole,), index = reader.values, reader.integer("index")
        if isinstance(whole, Tensor):
            raise InputError(f"its operand must be a tuple, not {type_of(whole)}")
        if not 0 <= index < len(whole):
            raise reader.invalid("index", f"a place in a tuple of {len(whole)}")
        element = whole[index]
        source = self.producer(element) if isinstance(element, Tensor) else None
        if isinstance(element, Tensor) and source and isinstance(source.op, xla.Sort):
            use = reader.builder.emit(xla.GetTupleElement(), [element], element.shape)
            return self.add(reader.builder, [use])[0]
        return element

    def _written(self, builder: Builder, value: Value) -> Value:
        """A function of constant scalars becomes a constant, and so a literal in a kernel."""
        match builder.nodes:
            case [Operator(op=ops.Elementwise()) as node] if (
                node.output is value and not value.rank
            ):
                constants = [tensor.data for tensor in node.inputs if tensor.data is not None]
                if len(constants) == len(node.inputs):
                    (result,) = evaluate_operator(node, constants)
                    return Tensor.constant(node.output.from_values(result), builder.name)
        return structured(type_of(value), iter(self.add(builder, tensors_of(value))))


def parameters_of(computation: Computation) -> tuple[Value, ...]:
    values = []
    for parameter in computation.parameters:
        types = leaves(parameter.type)
        pairs = zip(_names(parameter.name, len(types)), types, strict=True)
        tensors = (Tensor(name, leaf.shape, leaf.dtype) for name, leaf in pairs)
        values.append(structured(parameter.type, tensors))
    return tuple(values)


def _names(name: str, count: int) -> list[str]:
    return [name] if count == 1 else [f"{name}{{{position}}}" for position in range(count)]


def _operand_values(instruction: Instruction, known: dict[str, Value]) -> list[Value]:
    for name, declared, token in instruction.operands:
        if name not in known:
            raise LocatedError.at(
                token, f"{instruction.name} reads {name}, which is not defined above"
            )
        if declared is not None and declared != (found := type_of(known[name])):
            raise LocatedError.at(token, f"{name} is {describe(found)}, not {describe(declared)}")
    return [known[operand.name] for operand in instruction.operands]
