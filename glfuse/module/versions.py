"""The version that TFLite's converter gives each operator that glfuse writes or changes.

An older runtime refuses a version that it lacks, and would miscompute one that is set too low.
"""

from collections.abc import Sequence
from typing import Any

from ai_edge_litert import schema_py_generated as schema

from glfuse.module.tables import enum_names, integers

_TYPE_NAMES = enum_names(schema.TensorType)
_HYBRID = "FLOAT32", "INT8"


def _each(names: str, **versions: int) -> dict[str, dict[str, int]]:
    return dict.fromkeys(names.split(), versions)


# By the type of the first operand. Any other type has version 1.
_BY_TYPE = {
    **_each("DEPTH_TO_SPACE GREATER LESS_EQUAL SPACE_TO_DEPTH SQUARED_DIFFERENCE SUM", INT8=2),
    **_each("AVERAGE_POOL_2D GREATER_EQUAL LESS LOGISTIC MAX_POOL_2D MEAN TANH", INT8=2, INT16=3),
    **_each("MIRROR_PAD REDUCE_MAX REDUCE_MIN RELU6 RSQRT", INT8=2, INT16=3),
    **_each("EXP LOG REDUCE_PROD SQRT", INT8=2, INT16=2),
    **_each("MAXIMUM MINIMUM RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", INT8=2, INT16=4),
    **_each("COS SIN", FLOAT16=2),
    **_each("PAD PADV2", INT8=2, INT16=3, BOOL=5),
    "ABS": {"INT8": 2, "UINT8": 2, "INT16": 3, "INT32": 5},
    "ADD": {"INT8": 2, "INT16": 3, "INT64": 4, "FLOAT16": 6},
    "BATCH_MATMUL": {"INT8": 2, "INT16": 3},
    "CONCATENATION": {"INT8": 2, "INT16": 3, "UINT32": 4, "FLOAT16": 6},
    "DEQUANTIZE": {"INT8": 2, "INT16": 3, "FLOAT16": 3},
    "EQUAL": {"INT8": 2, "INT16": 5},
    "FLOOR_DIV": {"FLOAT32": 2, "INT8": 3, "INT16": 3},
    "FLOOR_MOD": {"INT8": 2, "INT16": 2},
    "GATHER": {"INT8": 2, "BOOL": 3, "INT16": 4},
    "GELU": {"INT8": 2, "UINT8": 2, "FLOAT16": 3},
    "LEAKY_RELU": {"INT16": 2},
    "MUL": {"INT8": 2, "INT16": 4, "INT64": 5, "UINT32": 7, "FLOAT16": 8},
    "NOT_EQUAL": {"INT8": 2, "INT16": 4},
    "RELU": {"INT8": 2, "UINT8": 2, "INT16": 3},
    "REVERSE_V2": {"BOOL": 2, "INT8": 3},
    "SIGN": {"INT32": 2},
    "SLICE": {"INT8": 2, "INT16": 4, "UINT32": 6, "FLOAT16": 8},
    "SOFTMAX": {"INT8": 2, "INT16": 3, "FLOAT16": 4},
    "STRIDED_SLICE": {"INT8": 2, "BOOL": 3, "UINT32": 7},
    "SUB": {"INT8": 2, "INT64": 4, "INT16": 5},
    "TILE": {"INT8": 3},
    "TRANSPOSE": {"INT8": 2, "BOOL": 3, "INT16": 5, "FLOAT16": 9},
}
_ABOVE_RANK_4 = {"PAD": 4, "PADV2": 4, "SLICE": 5, "STRIDED_SLICE": 4, "TRANSPOSE": 4}
_BROADCASTING_ABOVE_RANK_4 = {"DIV": 2, "MAXIMUM": 3, "MINIMUM": 3, "SUB": 3}
_CASTS = {"UINT32": 2, "INT8": 3, "UINT16": 4, "FLOAT16": 5, "FLOAT64": 5, "BFLOAT16": 7}


def version_of(name: str, options: Any, inputs: Sequence[Any], outputs: Sequence[Any]) -> int:
    """Of the tables of its tensors; an operand that is left out is None."""
    types = [_TYPE_NAMES[table.type] if table else "" for table in inputs]
    if not (inputs and inputs[0] and outputs):
        return 1
    shapes = [integers(table.shape) for table in inputs if table]
    version, result = _BY_TYPE.get(name, {}).get(types[0], 1), _TYPE_NAMES[outputs[0].type]
    if len(shapes[0]) > 4:
        version = max(version, _ABOVE_RANK_4.get(name, 1))
    if len(set(shapes)) > 1 and max(map(len, shapes)) > 4:
        version = max(version, _BROADCASTING_ABOVE_RANK_4.get(name, 1))
    match name:
        case "CAST":
            return max(_CASTS.get(types[0], 1), _CASTS.get(result, 1))
        case "CONV_2D" | "DEPTHWISE_CONV_2D":
            return _of_convolution(name, options, types, inputs)
        case "FULLY_CONNECTED":
            return _of_dense(options, types, inputs)
        case "MUL" if version < 3 and _magnifies(inputs, outputs[0]):
            return 3
        case "QUANTIZE":
            return 2 if result == "INT16" else 1
        case "RESIZE_BILINEAR" if getattr(options, "halfPixelCenters", False):
            return max(version, 3)
        case "RESIZE_NEAREST_NEIGHBOR" if options and any(vars(options).values()):
            return max(version, 3)
        case "TRANSPOSE" if len(shapes[0]) > 5:
            return max(version, 6 if len(shapes[0]) == 6 else 8)
        case "TRANSPOSE_CONV" if getattr(options, "fusedActivationFunction", 0):
            return 4
        case "TRANSPOSE_CONV":
            return 3 if any(types[3:]) else 2 if types[1] == "INT8" else 1
    return version


def _scales(table: Any) -> Sequence[float]:
    scales = getattr(table and table.quantization, "scale", None)
    return () if scales is None else list(scales)


def _magnifies(inputs: Sequence[Any], output: Any) -> bool:
    scales = [scale for table in (*inputs, output) for scale in _scales(table)[:1]]
    return len(scales) == 3 and all(scales) and scales[0] * scales[1] >= scales[2]


def _of_convolution(name: str, options: Any, types: Sequence[str], inputs: Sequence[Any]) -> int:
    is_depthwise, (x, weights, *_) = name != "CONV_2D", inputs
    if not is_depthwise and integers(x.shape)[-1:] != integers(weights.shape)[-1:]:
        return 6
    if tuple(types[:2]) == _HYBRID:
        per_channel, per_tensor = (6, 4) if is_depthwise else (5, 2)
        return per_channel if len(_scales(weights)) > 1 else per_tensor
    if types[0] == "INT8":
        return 7 if types[1] == "INT4" else 3
    dilation = (getattr(options, f"dilation{side}Factor", 1) for side in "HW")
    return 2 if is_depthwise and max(dilation) > 1 else 1


def _of_dense(options: Any, types: Sequence[str], inputs: Sequence[Any]) -> int:
    is_hybrid = tuple(types[:2]) == _HYBRID
    if is_hybrid and len(_scales(inputs[1])) > 1:
        return 12
    if len(inputs) == 2:
        return 6
    if getattr(options, "keepNumDims", False):
        return 5
    if types[0] == "INT8":
        return 10 if types[1] == "INT4" else 4
    if is_hybrid:
        return 9 if getattr(options, "asymmetricQuantizeInputs", False) else 3
    return 1
