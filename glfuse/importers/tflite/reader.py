"""What a converter sees of one operator in the file, and the table of converters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from glfuse.base.errors import InputError
from glfuse.base.errors import require as require
from glfuse.importers.tflite.container import enum_names
from glfuse.ir import ops
from glfuse.ir.builder import Builder
from glfuse.ir.graph import Graph, Origin
from glfuse.ir.layout import Array
from glfuse.ir.tensor import BOOL, Tensor

_ACTIVATION_NAMES = enum_names(schema.ActivationFunctionType)
ACTIVATIONS = {
    "RELU": ops.Elementwise("clamp", {"low": 0, "high": np.inf}),
    "RELU6": ops.Elementwise("clamp", {"low": 0, "high": 6}),
    "RELU_N1_TO_1": ops.Elementwise("clamp", {"low": -1, "high": 1}),
    "RELU_0_TO_1": ops.Elementwise("clamp", {"low": 0, "high": 1}),
    "TANH": ops.Elementwise("tanh"),
}


@dataclass(kw_only=True)
class Reader(Builder):
    """The builder of one operator's parts, with its operands and its options."""

    keeps_no_ops: bool = True  # the delegate has passes that look for them
    options: Any
    operands: tuple[Tensor | None, ...]
    declared: tuple[Tensor, ...]  # the outputs, as the file describes them
    sparse: tuple[bool, ...]  # for each operand, whether its values were stored sparsely
    comparator_at: Callable[[int], Graph[ops.Operator]]  # imports another subgraph as a comparator

    @property
    def origin(self) -> Origin:
        return self.origins[0]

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
            raise InputError(f"its operand {tensor.name!r} is supported only as a constant")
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
        require(name in ACTIVATIONS, f"its fused activation {name} is not supported")
        return self.elementwise(ACTIVATIONS[name], tensor)


Converter = Callable[[Reader], Tensor | Sequence[Tensor]]
CONVERTERS: dict[str, Converter] = {}


def converts(*names: str) -> Callable[[Converter], Converter]:
    def register(converter: Converter) -> Converter:
        CONVERTERS.update(dict.fromkeys(names, converter))
        return converter

    return register


def require_floats(*tensors: Tensor) -> None:
    for tensor in tensors:
        is_float = tensor.value_dtype in (np.float16, np.float32)
        require(is_float, f"it takes float32 or quantized tensors, not {tensor.describe()}")


def require_one_dtype(*tensors: Tensor) -> None:
    dtypes = sorted({str(tensor.value_dtype) for tensor in tensors})
    require(len(dtypes) == 1, f"its operands differ in type: {' and '.join(dtypes)}")


def require_bools(*tensors: Tensor) -> None:
    for tensor in tensors:
        require(tensor.dtype == BOOL, f"it takes booleans, not {tensor.describe()}")


def axis_of(axis: int, rank: int) -> int:
    require(-rank <= axis < rank, f"axis {axis} does not exist at rank {rank}")
    return axis % rank
