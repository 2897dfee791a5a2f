"""How the delegate arranges operands: constants become attributes, and no tensor comes twice."""

from dataclasses import replace

import numpy as np

from glfuse.ir import ops
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import FLOAT32, Tensor


def binary(op: ops.Elementwise, node: Operator) -> Operator:
    a, b = node.inputs
    if a.data is not None or b.data is not None:
        runtime, constant = (b, a) if a.data is not None else (a, b)
        return replace(node, inputs=(runtime,), op=_with_constant(op, constant, constant is a))
    if a is b:
        alone: dict[str, ops.Op] = {
            "add": ops.WithConstant("mul", np.full((1, 1, 1), 2, FLOAT32), "scalar"),
            "mul": ops.Elementwise("square"),
        }
        refused = ops.Unrunnable(op.label, "it takes the same tensor twice")
        return replace(node, inputs=(a,), op=alone.get(op.function, refused))
    fits_within = a.shape[1] <= b.shape[1] and a.shape[2] <= b.shape[2] and a.shape[3] == b.shape[3]
    return replace(node, inputs=(b, a)) if op.function in ("add", "mul") and fits_within else node


def _with_constant(op: ops.Elementwise, constant: Tensor, first: bool) -> ops.Op:
    assert constant.data is not None
    if constant.rank == 4 and constant.shape[0] > 1:
        return ops.Unrunnable(op.label, "its constant has a batch")
    is_linear = constant.shape[-1:] == (constant.size,)
    if op.function == "prelu" and constant.rank < 3 and not is_linear:
        return ops.Unrunnable(op.label, "its slopes are neither per channel nor per element")
    values = constant.data.astype(FLOAT32).reshape((1, 1, 1, *constant.shape)[-3:])
    if constant.size == 1 and op.function != "prelu":
        return ops.WithConstant(op.function, values, "scalar", first)
    if constant.size == values.shape[2]:
        return ops.WithConstant(op.function, values, "per-channel", first)
    return ops.WithConstant(op.function, values, "full", first)


def concat(node: Operator) -> list[Operator]:
    """Each repeat of an operand is copied first. The axis is guessed from the shapes."""
    copies = []
    inputs: dict[Tensor, None] = {}
    for tensor in node.inputs:
        if tensor in inputs and tensor.data is None:
            copy = Tensor(f"{tensor.name}/copy", tensor.shape)
            copies.append(Operator.of(ops.Elementwise("copy"), [tensor], copy, node))
            tensor = copy
        inputs[replace(tensor) if tensor in inputs else tensor] = None
    first = next((t for t in inputs if t.data is None), node.output)
    axis = next((a for a in (1, 2) if first.shape[a] != node.output.shape[a]), 3)
    return [*copies, replace(node, inputs=tuple(inputs), op=ops.Concat(axis))]


def quantizer(tensor: Tensor) -> ops.Elementwise:
    """Rounds real numbers to those that a quantized tensor can hold."""
    assert tensor.quantization
    scale, (low, high) = tensor.quantization.scale, tensor.real_range
    return ops.Elementwise("quantize_and_dequantize", {"scale": scale, "low": low, "high": high})
