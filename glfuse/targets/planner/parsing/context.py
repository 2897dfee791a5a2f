"""One operator of the file, while it is read into the planner's operations."""

from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Any

from ai_edge_litert.schema_py_generated import ActivationFunctionType

from glfuse.ir import ops
from glfuse.ir.fault import Effect, Fault, Hazard, fault_switch
from glfuse.ir.graph import Origin
from glfuse.ir.layout import Shape
from glfuse.ir.model import FileOperator
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor
from glfuse.ir.trace import Trace
from glfuse.targets.gl.parsing import spread
from glfuse.targets.gl.support import is_stored
from glfuse.targets.planner.operations import Arithmetic, Opaque, replay


class Maps(dict[Tensor, Tensor]):
    """The planner's tensor for each of the model's. Its first axis is always the batch."""

    def __missing__(self, tensor: Tensor) -> Tensor:
        # Only an input that no operator reads can have more than four axes.
        shape = spread(tensor.shape, 1) if tensor.rank <= 4 else (1, 1, 1, tensor.size)
        self[tensor] = replace(tensor, shape=shape, data=None)
        return self[tensor]


@dataclass
class ParseContext:
    operator: FileOperator
    maps: Maps
    computed: Set[Tensor]
    sparse: Set[Tensor]  # the constants that are unpacked from sparse ones
    trace: Trace
    nodes: list[Operator] = field(default_factory=list)
    faults_kept: int = 0
    faults_undone: int = 0  # by a check, to see whether an error goes with them

    @property
    def origin(self) -> Origin:
        return self.operator.origin

    @property
    def op(self) -> Any:
        """What the importer has made of it, unless that is a constant."""
        return self.operator.parts[0].op if self.operator.parts else None

    @property
    def result(self) -> Tensor:
        return self.maps[self.operator.outputs[0]]

    @property
    def runtime_operands(self) -> list[Tensor]:
        return [self.maps[t] for t in self.operator.inputs if t and not self.is_stored(t)]

    def option(self, name: str) -> Any:
        return getattr(self.operator.options, name, 0)

    def is_stored(self, tensor: Tensor) -> bool:
        return is_stored(tensor, self.computed)

    def in_file(self, position: int) -> Tensor:
        tensor = self.operator.inputs[position]
        assert tensor
        return tensor

    def integers(self, position: int) -> list[int]:
        values = self.in_file(position).data
        assert values is not None
        return [int(value) for value in values.ravel()]

    def operand(self, position: int) -> Tensor:
        """Each use of a constant is a tensor of its own."""
        tensor = self.in_file(position)
        if not self.is_stored(tensor):
            return self.maps[tensor]
        assert tensor.data is not None
        return Tensor.constant(tensor.data.reshape(spread(tensor.shape, 1)), tensor.name)

    def operands(self) -> list[Tensor]:
        return [self.operand(n) for n, tensor in enumerate(self.operator.inputs) if tensor]

    def hazard(
        self, fault: Fault, words: str, effect: Effect = Effect.WRONG_NUMBERS, excess: int = 0
    ) -> None:
        """`words` follow the operator's name. Call it once the operator has its faulty nodes."""
        # The result of an operator that the importer has folded is taken as right.
        if not self.operator.parts or self.trace.engine not in fault.engines:
            return
        if not self.trace.switched_off.isdisjoint((fault.code, fault_switch(fault, self.origin))):
            self.faults_undone += 1
            return
        effect = self.trace.effects.get(fault, effect)
        if effect is Effect.NO_START:  # it gives no numbers, so the others are judged on right ones
            self.faults_undone += 1
        else:
            self.faults_kept += 1
        hazard = Hazard(
            fault, self.origin, self.result, f"{self.origin} {words}", effect, excess=excess
        )
        self.trace.record(hazard, *self.nodes)

    def as_in_file(self, operands: Sequence[Tensor], with_activation: bool = False) -> Arithmetic:
        """The operator's right arithmetic, for a node that reads these tensors of the file."""
        parts, results = self.operator.parts, self.operator.outputs
        if self.option("fusedActivationFunction") and parts[1:] and not with_activation:
            parts, results = parts[:-1], parts[-1].inputs[:1]
        return replay(parts, operands, results)

    def emit_as_in_file(
        self, label: str, with_activation: bool = False, is_linkable: bool = False
    ) -> None:
        """One operation, which reads all that is computed and writes all the results."""
        variables = {tensor for part in self.operator.parts for tensor in part.outputs}
        listed = (x for x in self.operator.inputs if x and x not in variables)
        operands = [x for x in listed if not self.is_stored(x)]
        op = Opaque(self.as_in_file(operands, with_activation), is_linkable)
        results = (self.maps[tensor] for tensor in self.operator.outputs)
        self.add(label, op, (self.maps[x] for x in operands), results)

    def scratch(self, label: str, shape: Shape) -> Tensor:
        return Tensor(f"{self.result.name}/{label}", shape, self.result.value_dtype)

    def add(
        self, label: str, op: ops.Op, inputs: Iterable[Tensor], outputs: Iterable[Tensor]
    ) -> None:
        self.nodes.append(Operator(label, tuple(inputs), tuple(outputs), (self.origin,), op))

    def emit(
        self, label: str, op: ops.Op | None, inputs: Iterable[Tensor], shape: Shape | None = None
    ) -> Tensor:
        """With no `shape`, it writes the operator's result."""
        output = self.result if shape is None else self.scratch(label, shape)
        self.add(label, op or Opaque(), inputs, [output])
        return output

    def reshape(self, x: Tensor, shape: Shape | None = None) -> Tensor:
        return self.emit("reshape", ops.Reshape(), [x], shape)

    def function(self, label: str) -> ops.Elementwise:
        """The last function of this label that the importer found in it, with its parameters."""
        functions = (part.op for part in reversed(self.operator.parts) if part.label == label)
        return next(
            (op for op in functions if isinstance(op, ops.Elementwise)), ops.Elementwise(label)
        )

    def activate(self, place: int = -1) -> None:
        """Puts the fused activation, if there is one, behind one of the nodes."""
        if not (kind := self.option("fusedActivationFunction")):
            return
        label = "tanh" if kind == ActivationFunctionType.TANH else "relu"
        node = self.nodes[place]
        raw = self.scratch(node.label, node.output.shape)
        self.nodes[place] = replace(node, outputs=(raw, *node.outputs[1:]))
        activation = Operator(label, (raw,), (node.output,), node.origins, self.function(label))
        self.nodes.insert(place % len(self.nodes) + 1, activation)


Parser = Callable[[ParseContext], None]


class Parsers(dict[str, Parser]):
    def __call__(self, *names: str) -> Callable[[Parser], Parser]:
        """Decorates the parser of these operators."""

        def register(parser: Parser) -> Parser:
            self.update(dict.fromkeys(names, parser))
            return parser

        return register
