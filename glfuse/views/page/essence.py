"""What makes an operator the same in two files, whatever its number and its tensors' names."""

import hashlib
from collections.abc import Callable, Hashable, Mapping
from functools import cache
from typing import Any

import numpy as np

from glfuse.ir.layout import Array
from glfuse.ir.model import FileOperator, Model
from glfuse.ir.tensor import Tensor


def essences_of(model: Model) -> dict[int, Hashable]:
    """By each operator's position."""
    of_tensor = cache(_of_tensor)  # weights may be shared, and are decoded at each use
    return {op.origin.position: _of_operator(op, of_tensor) for op in model.file_operators}


def _of_operator(operator: FileOperator, of_tensor: Callable[[Tensor], Hashable]) -> Hashable:
    tensors = (tensor and of_tensor(tensor) for tensor in (*operator.inputs, *operator.outputs))
    in_bodies = (inner for body in operator.bodies() for inner in body.file_operators)
    called = (_of_operator(inner, of_tensor) for inner in (*operator.inlined, *in_bodies))
    return operator.origin.name, _frozen(operator.options), tuple(tensors), tuple(called)


def _of_tensor(tensor: Tensor) -> Hashable:
    data = None if tensor.data is None else _digest(tensor.data)
    return tensor.describe(), tensor.quantization, data


def _digest(values: Array) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data).digest()


def _frozen(value: Any) -> Hashable:
    """Options are a table of the schema or a mapping, and may hold lists, arrays and others."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return tuple(map(_frozen, value))
    if isinstance(value, Mapping):
        return frozenset((key, _frozen(item)) for key, item in value.items())
    return _frozen(vars(value)) if hasattr(value, "__dict__") else repr(value)
