"""What a converter sees of one operator in the file, and the table of converters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from glfuse.base.errors import InputError, Unsupported
from glfuse.base.errors import require as require
from glfuse.importers.tflite.container import Container
from glfuse.importers.tflite.state import State
from glfuse.importers.tflite.subgraph import Subgraph
from glfuse.ir import ops
from glfuse.ir.builder import Builder
from glfuse.ir.graph import Graph, Origin
from glfuse.ir.layout import Array
from glfuse.ir.model import FileOperator
from glfuse.ir.tensor import BOOL, Tensor
from glfuse.module.tables import enum_names, integers

_ACTIVATION_NAMES = enum_names(schema.ActivationFunctionType)
ACTIVATIONS = {
    "RELU": ops.Elementwise("clamp", {"low": 0, "high": np.inf}),
    "RELU6": ops.Elementwise("clamp", {"low": 0, "high": 6}),
    "RELU_N1_TO_1": ops.Elementwise("clamp", {"low": -1, "high": 1}),
    "RELU_0_TO_1": ops.Elementwise("clamp", {"low": 0, "high": 1}),
    "TANH": ops.Elementwise("tanh"),
}


class Scope(Protocol):
    """What an operator can reach beyond its own operands."""

    state: State
    inlined: list[FileOperator]  # by the calls of the operator that is being converted

    @property
    def may_unroll(self) -> bool: ...

    def subgraph(self, index: int) -> Subgraph: ...

    def call(self, builder: Builder, index: int, arguments: Sequence[Tensor]) -> list[Tensor]: ...

    def comparator(self, index: int) -> Graph[ops.Operator]: ...


@dataclass(kw_only=True)
class Reader(Builder):
    """The builder of one operator's parts, with its operands and its options."""

    keeps_no_ops: bool = True  # the delegate has passes that look for them
    origin: Origin  # in its own subgraph, whereas its parts have that of the outermost caller
    options: Any
    operands: tuple[Tensor | None, ...]
    declared: tuple[Tensor, ...]  # the outputs, as the file describes them
    sparse: tuple[bool, ...]  # for each operand, whether its values were stored sparsely
    file: Container
    table: Any
    scope: Scope

    @property
    def is_inlined(self) -> bool:
        return self.origins[0] is not self.origin

    def is_variable(self, position: int) -> bool:
        index = self._index(position)
        return index != -1 and self.file.table(index).isVariable and self.file.is_constant(index)

    def _index(self, position: int) -> int:
        return integers(self.table.inputs)[position]

    def _variable(self, position: int) -> str:
        index = self._index(position)
        return f"{self.file.name(index)} ({self.file.subgraph_index}:{index})"

    def read_state(self, position: int) -> Tensor:
        """An operand that the operator updates in place, if the file marks it as a variable."""
        operand = self.input(position)
        if not self.is_variable(position):
            return operand
        self.scope.state.initial.setdefault(self._variable(position), self.constant(position))
        return self.scope.state.read(self, self._variable(position))

    def write_state(self, position: int, value: Tensor) -> None:
        shape = self.input(position).shape
        if self.is_variable(position):
            held = value if value.shape == shape else self.reshape(value, shape)
            self.scope.state.current[self._variable(position)] = held

    def like_state(self, position: int, value: Tensor) -> Tensor:
        """Rounded to the steps of a quantized state."""
        return on_grid(self, value, self.file.declared(self._index(position)))

    def option(self, name: str, default: Any = None) -> Any:
        """A field of the options. A file may leave the table out when all are defaults."""
        if isinstance(self.options, dict):
            value = self.options.get(name, default)
        else:
            value = getattr(self.options, name, default)
        require(value is not None, f"its option {name} is missing")
        return value

    def optional(self, position: int) -> Tensor | None:
        return self.operands[position] if position < len(self.operands) else None

    def input(self, position: int = 0, rank: int | None = None) -> Tensor:
        tensor = self.optional(position)
        if tensor is None:
            raise InputError(f"its operand {position} is missing")
        require(
            rank in (None, tensor.rank),
            f"its operand {tensor.name!r} must have rank {rank}, but is {tensor.describe()}",
        )
        return tensor

    def inputs(self) -> list[Tensor]:
        return [self.input(position) for position in range(max(len(self.operands), 1))]

    def constant(self, position: int) -> Array:
        tensor = self.input(position)
        if tensor.data is None:
            raise Unsupported(f"its operand {tensor.name!r} is supported only as a constant")
        return tensor.data

    def integers(self, position: int, count: int | None = None) -> tuple[int, ...]:
        values = self.constant(position)
        require(values.dtype.kind in "iu", f"its operand {position} must hold integers")
        require(count in (None, values.size), f"its operand {position} must have {count} values")
        return tuple(values.ravel().tolist())

    def activated(self, tensor: Tensor, code: int | None = None) -> Tensor:
        """Apply the operator's fused activation."""
        code = self.option("fusedActivationFunction", 0) if code is None else code
        name = _ACTIVATION_NAMES.get(code, str(code))
        if name == "NONE":
            return tensor
        supported(name in ACTIVATIONS, f"its fused activation {name} is not supported")
        return self.elementwise(ACTIVATIONS[name], tensor)


Converter = Callable[[Reader], Tensor | Sequence[Tensor]]
CONVERTERS: dict[str, Converter] = {}
TAKE_HANDLES: set[str] = set()  # of variables
WITHOUT_OUTPUTS: set[str] = set()  # those that may have none


def converts(
    *names: str, takes_handles: bool = False, has_outputs: bool = True
) -> Callable[[Converter], Converter]:
    TAKE_HANDLES.update(names if takes_handles else ())
    WITHOUT_OUTPUTS.update(() if has_outputs else names)

    def register(converter: Converter) -> Converter:
        CONVERTERS.update(dict.fromkeys(names, converter))
        return converter

    return register


def on_grid(builder: Builder, x: Tensor, like: Tensor) -> Tensor:
    """`x` with the steps of another tensor, if that is quantized."""
    if not like.quantization:
        return x
    builder.elementwise("copy", x)
    draft = builder.nodes.pop()
    result = replace(draft.output, dtype=like.dtype, quantization=like.quantization)
    builder.nodes.append(replace(draft, outputs=(result,)))
    return result


def supported(condition: object, reason: str) -> None:
    """Like `require`, but for a form that may be sound: the operator then becomes a foreign one."""
    if not condition:
        raise Unsupported(reason)


def require_floats(*tensors: Tensor) -> None:
    for tensor in tensors:
        is_float = tensor.value_dtype in (np.float16, np.float32)
        supported(
            is_float,
            f"glfuse takes float32 or quantized tensors here, not {tensor.describe()}",
        )


def require_one_dtype(*tensors: Tensor) -> None:
    dtypes = sorted({str(tensor.value_dtype) for tensor in tensors})
    require(len(dtypes) == 1, f"its operands differ in type: {' and '.join(dtypes)}")


def require_bools(*tensors: Tensor) -> None:
    for tensor in tensors:
        require(tensor.dtype == BOOL, f"it takes booleans, not {tensor.describe()}")


def axis_of(axis: int, rank: int) -> int:
    require(-rank <= axis < rank, f"axis {axis} does not exist at rank {rank}")
    return axis % rank
