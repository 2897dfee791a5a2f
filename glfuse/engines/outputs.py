"""Fits the arrays that another program gives to a model's outputs, or says how they differ."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from glfuse.base.errors import DelegateError
from glfuse.faults.unsupported import UNSUPPORTED
from glfuse.importers.numpy_files import Archive
from glfuse.ir.fault import Effect, Hazard
from glfuse.ir.graph import NO_OPERATOR
from glfuse.ir.layout import Array
from glfuse.ir.model import Model
from glfuse.ir.tensor import Tensor, is_float


class Delegation(NamedTuple):
    """What a program may tell of where the operators ran. The names are keys of its .npz."""

    on_gpu: int | None = None
    on_cpu: int | None = None
    declined: str = ""  # in its own words

    def hazards(self, title: str, model: Model) -> list[Hazard]:
        if not (self.on_cpu or self.declined):
            return []
        reason = self.declined or f"{self.on_cpu} of them"
        message = f"{title} leaves operators to the CPU: {reason}"
        output = model.graph.outputs[0]
        return [Hazard(UNSUPPORTED, NO_OPERATOR, output, message, Effect.LEFT_TO_CPU)]


def read_delegation(content: bytes, model: Model) -> Delegation:
    archive = Archive(content)
    try:
        told = {key: archive.read(key).item() for key in Delegation._fields if key in archive.names}
        on_gpu, on_cpu = (int(told[key]) if key in told else None for key in ("on_gpu", "on_cpu"))
    except (ValueError, TypeError) as error:
        raise DelegateError(f"its on_gpu, on_cpu or declined is not one value: {error}") from None
    if on_gpu == 0 and not on_cpu:
        on_cpu = len(model.file_operators)
    return Delegation(on_gpu, on_cpu, " ".join(str(told.get("declined", "")).split()))


def read_outputs(content: bytes, model: Model) -> list[Array]:
    """From an .npz with the keys `out0`, `out1`, … or the outputs' own names."""
    try:
        archive = Archive(content)
        keys = {f"out{n}": tensor.name for n, tensor in enumerate(model.graph.outputs)}
        stored = {key: key if key in archive.names else name for key, name in keys.items()}
        arrays = {key: archive.read(name) for key, name in stored.items() if name in archive.names}
    except Exception as error:  # NumPy passes on what zipfile and its header parser raise
        raise DelegateError(f"its outputs are not a readable .npz file: {error}") from None
    if missing := [key for key in keys if key not in arrays]:
        held = ", ".join(archive.names) or "nothing"
        raise DelegateError(f"its outputs lack {', '.join(missing)}; the file holds {held}")
    return fitted_outputs(model, arrays)


def fitted_outputs(model: Model, arrays: Mapping[str, Array]) -> list[Array]:
    outputs = enumerate(model.graph.outputs)
    return [_fitted(f"out{n}", arrays[f"out{n}"], tensor) for n, tensor in outputs]


def _fitted(key: str, array: Array, tensor: Tensor) -> Array:
    """A flat array will do, and so will one that differs only in axes of size 1."""
    sides = [size for size in array.shape if size != 1]
    if sides not in ([size for size in tensor.shape if size != 1], [tensor.size]):
        raise DelegateError(
            f"its {key} has the shape {list(array.shape)}, not {list(tensor.shape)}"
        )
    kind = "f" if is_float(array.dtype) else array.dtype.kind
    if tensor.quantization and kind == "f":
        hint = "give the integers of a quantized output, not the numbers that they stand for"
        raise DelegateError(f"its {key} is {array.dtype}, not {tensor.dtype}: {hint}")
    if kind in "fiub":
        with np.errstate(all="ignore"):
            converted = array.astype(tensor.dtype)
        if (kind == "f" and is_float(tensor.dtype)) or np.array_equal(converted, array):
            return converted.reshape(tensor.shape)
    raise DelegateError(f"its {key} is {array.dtype}, not {tensor.dtype}")
