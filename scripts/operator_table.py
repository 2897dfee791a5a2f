"""Writes docs/operators.md from the importer's and the delegate's tables.

Run it as `python -m scripts.operator_table`.
"""
# ruff: noqa: RUF001

from collections.abc import Container, Mapping
from pathlib import Path

from glfuse.base.files import replacing
from glfuse.importers.tflite.reader import CONVERTERS
from glfuse.targets.cl import support as cl
from glfuse.targets.cl.failures import WITHOUT_KERNEL
from glfuse.targets.gl import support as gl

PAGE = Path(__file__).parents[1] / "docs" / "operators.md"

_OPENING = """\
# Operators

<!-- Written by `python -m scripts.operator_table`. -->

glfuse can compute every operator below; any other is [foreign](limits.md#foreign-operators). The
table says what the delegate's two back ends do with it. For ML Drift, `check` gives the reasons.

- **runs**: it has a kernel, up to the operator's version in brackets.
- **fails**: it claims the operator and has no kernel, so the whole delegate fails to start.
- **declines**: the operator stays on the CPU.

On `gl`, tensors must also be float or quantized to 8 bits, with rank 1 to 4 and a first axis of 1.
At least one operand must not be a constant.
`cl` has [its own conditions](internals/opencl.md#what-it-takes).
Codes such as `tiled_mean` are [faults](faults.md).

| operators | `cl` | `gl` | conditions on `gl` |
|---|---|---|---|
"""

_LIKE_SUB = "DIV FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM SQUARED_DIFFERENCE POW"
_RANKS = "ranks are equal, or one is at most 1, or 4 meets 3, [1,1] or [1,C]"
_CONDITIONS = {
    "ADD": f"a runtime operand broadcasts only as 1×1×C; {_RANKS}; `constant_broadcast`",
    "MUL": f"only one operand broadcasts; {_RANKS}; `constant_broadcast`",
    "SUB": "a constant is scalar or per channel; only a second operand of 1×1×C broadcasts; "
    "not one tensor twice; `broadcast_operand_rebound`, `small_operand_first`",
    _LIKE_SUB: "as for SUB",
    "POW": "`pow_negative_base`",
    "ADD_N": "two operands",
    "CAST EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL GATHER ONE_HOT SELECT SELECT_V2": (
        "it [declines some forms](internals/delegate.md#the-partition)"
    ),
    "DEQUANTIZE": "a constant only if it is float16",
    "Convolution2DTransposeBias": "`transpose_conv_padding`",
    "AVERAGE_POOL_2D MAX_POOL_2D": "`pad_merged_into_pool`",
    "BATCH_MATMUL": "the second operand is a constant matrix; `matmul_transpose_ignored`",
    "CONCATENATION PACK": "not along the batch; a constant only as zeros beside one tensor",
    "CONCATENATION": "no fused activation; a single operand only where a rewrite drops it",
    "CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED TRANSPOSE_CONV": "constant weights and bias",
    "CONV_2D": "no groups; `groups_ignored`",
    "DEPTHWISE_CONV_2D": "a depth multiplier only with one input channel",
    "FULLY_CONNECTED": "the input's last axis is as wide as the weights",
    "TRANSPOSE_CONV": "`transpose_conv_padding`, `activation_ignored`",
    "DEPTH_TO_SPACE SPACE_TO_DEPTH": "a block size above 1",
    "GELU": "always the tanh form",
    "LEAKY_RELU": "`leaky_relu_slope`",
    "LOG RSQRT SQRT": "`inplace_redeclaration`",
    "LSTM": "the basic kernel, with no variable tensors; `lstm_units`",
    "MEAN": "over height and width; `tiled_mean`",
    "MIRROR_PAD PAD PADV2": "rank 4, and not the batch",
    "MIRROR_PAD": "REFLECT",
    "PADV2": "`pad_value_ignored`",
    "PRELU": "constant slopes, per channel, or per element at rank 3 or 4",
    "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR": "no side shrinks",
    "RESIZE_BILINEAR": "not both `align_corners` and `half_pixel_centers`",
    "SLICE STRIDED_SLICE": "rank 3 or 4",
    "STRIDED_SLICE": "positive strides; bounds for every axis that need no clamping; "
    "no ellipsis, new-axis or shrink-axis mask",
    "SOFTMAX": "β = 1",
    " ".join(gl.SPLITS): "with a single output it runs, as a reshape",
    "Landmarks2TransformMatrix": "after a RESHAPE and a MUL by a scalar; `landmarks_rotation`",
    "TransformLandmarks": "between two RESHAPEs",
    "MaxPoolingWithArgmax2D": "only MaxUnpooling2D reads the indices; `argmax_indices`",
    "MaxUnpooling2D": "the indices come straight from the pool; `unpooling_size`",
}


def _verdict(name: str, newest: Mapping[str, int], failing: Container[str]) -> str:
    if name not in newest:
        return "declines"
    if name in failing:
        return "fails"
    return "runs" if newest[name] == gl.ANY_VERSION else f"runs ({newest[name]})"


def _cells(name: str, conditions: list[str]) -> tuple[str, str, str]:
    on_cl = _verdict(name, cl.NEWEST, WITHOUT_KERNEL)
    on_gl = _verdict(name, gl.NEWEST, gl.WITHOUT_KERNEL | gl.SPLITS)
    return on_cl, on_gl, "; ".join(conditions)


def page() -> str:
    """Operators that fare alike share a row."""
    conditions: dict[str, list[str]] = {name: [] for name in sorted(CONVERTERS)}
    for names, condition in _CONDITIONS.items():
        for name in names.split():
            conditions[name].append(condition)
    rows: dict[tuple[str, str, str], list[str]] = {}
    for name, listed in conditions.items():
        rows.setdefault(_cells(name, listed), []).append(name)
    lines = (f"| {', '.join(alike)} | {' | '.join(cells)} |\n" for cells, alike in rows.items())
    return _OPENING + "".join(lines)


if __name__ == "__main__":
    with replacing(PAGE) as file:
        file.write(page().encode())
