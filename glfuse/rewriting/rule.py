"""A rule, and the site at which it is tried."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any, NamedTuple, TypeVar

import numpy as np
import numpy.typing as npt

from glfuse.ir import ops
from glfuse.ir.builder import Builder, substituted
from glfuse.ir.fault import Fault, Hazard
from glfuse.ir.graph import Origin
from glfuse.ir.layout import Array
from glfuse.ir.model import FileOperator, Model
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import FLOAT32, DType, Tensor
from glfuse.module.operators import Stored
from glfuse.reference.kinds import only_moves
from glfuse.rewriting.constants import stored_like

FINITE = "the values that it reads are finite"

# No operand or option of their operators depends on the shapes.
_SHAPELESS = ops.Elementwise, ops.Softmax, ops.Convolution, ops.Depthwise, ops.FullyConnected


class Unlowerable(Exception):
    """No rule can put an operator on the GPU. The message tells the user why."""


class Abilities(NamedTuple):
    """What all the targets have, of the things from which a mask can be made."""

    booleans: bool = True  # in any operator that moves or combines them
    comparisons: bool = True  # at least straight into a CAST or a SELECT
    floor: bool = True


_ALL_ABILITIES = Abilities()


@dataclass(frozen=True)
class Surroundings:
    """What a rule may know of the rest of the graph."""

    producers: Mapping[Tensor, Operator]
    readers: Mapping[Tensor, list[Operator]]
    outputs: Collection[Tensor]  # of the model
    abilities: Abilities = _ALL_ABILITIES
    # Only for the repair of a fault:
    hazard: Hazard | None = None
    model: Model | None = None
    samples: Sequence[Sequence[Array]] = ()


@dataclass(kw_only=True)
class Site(Builder):
    """The node that a rule looks at, and the builder of what replaces it."""

    node: Operator
    around: Surroundings
    stored: Stored | None = None  # the file's operator, if the node still stands for all of it
    description: str = ""  # for the user
    condition: str | None = None  # under which the new form is equal; None if it always is
    is_fitted: bool = False  # how well the form suits half floats depends on the samples
    elsewhere: dict[Origin, list[Operator]] = field(default_factory=dict)  # other operators' forms

    @property
    def x(self) -> Tensor:
        return self.node.inputs[0]

    @property
    def output(self) -> Tensor:
        return self.node.output

    @property
    def operator(self) -> FileOperator:
        assert self.stored
        return self.stored.operator

    def produced_by(self, tensor: Tensor, kind: type[ops.Op]) -> Operator | None:
        producer = self.around.producers.get(tensor)
        return producer if producer and isinstance(producer.op, kind) else None

    def float_source(self, x: Tensor) -> Operator | None:
        """The operation that writes a float tensor, if the graph shows it."""
        node = self.around.producers.get(x)
        is_plain = node and not isinstance(node.op, Stored) and x.dtype == FLOAT32
        return node if node and is_plain and all(operand.size for operand in node.inputs) else None

    def needs_finite(self, *tensors: Tensor) -> None:
        """The new form is equal only where these are finite. Some are, by the graph alone."""
        if not all(map(self._is_finite, tensors)):
            self.condition = FINITE

    def _is_finite(self, x: Tensor) -> bool:
        if x.data is not None:
            return bool(np.isfinite(x.data).all())
        if x.quantization or x.dtype.kind != "f":
            return True
        source = self.around.producers.get(x)
        is_copy = source and (only_moves(source.op) or source.label in ("cast", "copy"))
        return bool(source and is_copy and all(map(self._is_finite, source.inputs)))

    def emit(
        self, op: ops.Op, inputs: Sequence[Tensor], shape: Sequence[int], dtype: DType | None = None
    ) -> Tensor:
        """What only moves quantized values stays quantized."""
        result = super().emit(op, inputs, shape, dtype)
        if only_moves(op) and inputs[0].quantization:
            result = replace(result, dtype=inputs[0].dtype, quantization=inputs[0].quantization)
            self.nodes[-1] = replace(self.nodes[-1], outputs=(result,))
        return result

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        """A constant is reshaped at once."""
        if x.data is not None and x.shape != tuple(shape):
            return replace(Tensor.constant(x.data.reshape(shape), x.name), scales=x.scales)
        return super().reshape(x, shape)

    def again(self, inputs: Sequence[Tensor], shape: Sequence[int], **changes: Any) -> Tensor:
        """The same operation, on other operands. Where it can, the file's operator computes it."""
        op: Any = self.node.op
        slots = self._slots() if isinstance(op, _SHAPELESS) and not changes else None
        if self.stored is None or slots is None:
            changed = replace(op, **changes) if changes else op
            return self.emit_like(self.output, changed, inputs, shape)
        operands = (x if x in self.operator.inputs else stored_like(x, self.output) for x in inputs)
        stored = self.stored.with_operands(dict(zip(slots, operands, strict=True)))
        if isinstance(op, ops.FullyConnected) and self.operator.options:
            stored = stored.with_options(keepNumDims=len(shape) > 2)
        return self.emit_stored(stored, shape)

    def _slots(self) -> list[int] | None:
        """Where the file's operator has each of the node's operands."""
        listed = self.stored.operator.inputs if self.stored else ()
        if self.node.inputs == listed:
            return list(range(len(listed)))
        is_listed = all(x in listed for x in self.node.inputs)
        return list(map(listed.index, self.node.inputs)) if is_listed else None

    def emit_stored(self, stored: Stored, shape: Sequence[int] | None = None) -> Tensor:
        """A variant of the file's operator. Any further outputs of it stay as they are."""
        first, *others = stored.operator.outputs
        name, shape = f"{first.name}/{len(self.nodes)}", first.shape if shape is None else shape
        result = replace(first, name=name, shape=tuple(shape), index=None)
        self.nodes.append(stored.with_outputs(result, *others).node())
        return result

    def divert(self, old: Tensor, new: Tensor, is_meant: Callable[[Origin], bool]) -> None:
        """These others of the file's operators read `new`."""
        assert self.around.model
        for reader in self.around.model.file_operators:
            is_other = reader.origin != self.operator.origin
            if old in reader.inputs and is_other and is_meant(reader.origin):
                nodes = self.elsewhere.get(reader.origin, [Stored(reader).node()])
                self.elsewhere[reader.origin] = [substituted(node, {old: new}) for node in nodes]

    def expand(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        if x.shape == tuple(shape):
            return x
        aligned = self.reshape(x, (1,) * (len(shape) - x.rank) + x.shape)
        if aligned.shape == tuple(shape):
            return aligned
        return self.emit(ops.Tile(), [aligned], shape)

    def clamp(self, x: Tensor, low: float, high: float) -> Tensor:
        return self.elementwise(ops.Elementwise("clamp", {"low": low, "high": high}), x)


def floats(values: npt.ArrayLike) -> Tensor:
    return Tensor.constant(np.asarray(values, FLOAT32))


class Role(Enum):
    """When lowering tries a rule."""

    SIMPLIFIES = auto()  # at and beside what has changed
    KEEPS_OPERATOR = auto()  # on what a target refuses, and only if all take the operator then
    REPLACES = auto()  # on what a target refuses


AnyOp = TypeVar("AnyOp", bound=ops.Op)
Rewrite = Callable[[Site, AnyOp], Tensor | Sequence[Tensor] | None]


@dataclass(frozen=True)
class Rule:
    """`rewrite` returns what stands for the node's outputs, in any shape; None if it does not fit.

    The new form is equal on every input, unless the rule gives the site a `condition`.
    """

    kind: type[ops.Op]  # `Stored` stands for any operator of the file
    description: str  # for the user; empty if it is only a step of other rewrites
    rewrite: Rewrite[Any]
    role: Role
    cures: tuple[Fault, ...]


def rule(
    kind: type[AnyOp],
    description: str = "",
    role: Role = Role.REPLACES,
    cures: Sequence[Fault] = (),
) -> Callable[[Rewrite[AnyOp]], Rule]:
    return lambda rewrite: Rule(kind, description, rewrite, role, tuple(cures))
