"""TFLite_Detection_PostProcess: decodes a detector's boxes, and keeps the best that stand apart."""

import math

import numpy as np

from glfuse.importers.tflite.reader import Reader, converts, require, require_floats
from glfuse.ir import ops, xla
from glfuse.ir.builder import Builder
from glfuse.ir.gather import Gather
from glfuse.ir.tensor import FLOAT32, INT32, Tensor

_MOST_DETECTIONS = 4096
_BY_SCORE = xla.TopK(zeros_tie=True)

# For each place of the result: its box (-1 for none), and that box's classes and their scores.
Detections = tuple[Tensor, Tensor, Tensor]


@converts("TFLite_Detection_PostProcess")
def _detection_post_process(reader: Reader) -> list[Tensor]:
    reader.keeps_no_ops = False
    encodings, scores, anchors = reader.input(0, 3), reader.input(1, 3), reader.input(2, 2)
    require_floats(encodings, scores, anchors)
    count, classes = anchors.shape[0], _count(reader, "num_classes", most=scores.shape[2])
    require(
        count
        and encodings.shape[:2] == scores.shape[:2] == (1, count)
        and encodings.shape[2] >= 4 == anchors.shape[1],
        f"its boxes {encodings.describe()}, scores {scores.describe()} and anchors "
        f"{anchors.describe()} are not [1, n, 4], [1, n, classes] and [n, 4]",
    )
    background = scores.shape[2] - classes
    require(
        background <= 1, f"{scores.describe()} holds more than {classes} classes and a background"
    )
    boxes = _decoded(reader, reader.reshape(encodings, encodings.shape[1:]), anchors)
    scores = reader.take(reader.reshape(scores, scores.shape[1:]), 1, background, classes)
    overlap = _number(reader, "nms_iou_threshold")
    require(0 < overlap <= 1, f"its nms_iou_threshold {overlap:g} is outside (0, 1]")
    suppress = xla.Suppress(_number(reader, "nms_score_threshold"), overlap)
    most, each = _count(reader, "max_detections"), _count(reader, "max_classes_per_detection", 1)
    if reader.option("use_regular_nms", False):
        per_class = min(_count(reader, "detections_per_class", 100), most)
        found = _class_by_class(reader, suppress, boxes, scores, per_class, most)
    else:
        found = _by_best_class(reader, suppress, boxes, scores, most, each)
    return _outputs(reader, boxes, found, most * each)


def _number(reader: Reader, name: str) -> float:
    value = reader.option(name)
    require(isinstance(value, int | float), f"its option {name} is not a number")
    return float(value)


def _count(
    reader: Reader, name: str, default: int | None = None, most: int = _MOST_DETECTIONS
) -> int:
    value = reader.option(name, default)
    require(isinstance(value, int) and 0 < value <= most, f"its {name} must be from 1 to {most}")
    return int(value)


def _decoded(reader: Reader, encodings: Tensor, anchors: Tensor) -> Tensor:
    """From (y, x, height, width) relative to the anchors, to (top, left, bottom, right)."""
    scales = np.array([_number(reader, f"{axis}_scale") for axis in "yxhw"], FLOAT32)
    offsets = reader.apply("div", reader.take(encodings, 1, 0, 4), Tensor.constant(scales))
    (shift, growth), (middle, size) = (
        [reader.take(x, 1, start, 2) for start in (0, 2)] for x in (offsets, anchors)
    )
    centre = reader.apply("add", reader.apply("mul", shift, size), middle)
    half = reader.apply("mul", reader.apply("mul", reader.apply("exp", growth), 0.5), size)
    return reader.concat([reader.apply(edge, centre, half) for edge in ("subtract", "add")], 1)


def _rows(builder: Builder, x: Tensor, rows: Tensor) -> Tensor:
    return builder.gather(Gather.along(x.shape, 0, rows.rank), x, rows)


def _by_best_class(
    builder: Builder, suppress: xla.Suppress, boxes: Tensor, scores: Tensor, most: int, each: int
) -> Detections:
    count, classes = scores.shape
    best = builder.reshape(builder.emit(ops.Reduce("max", (1,)), [scores], (count,)), (1, count))
    kept = builder.reshape(builder.emit(suppress, [boxes, best], (1, most), INT32), (most,))
    values, labels = builder.top_k(_BY_SCORE, _rows(builder, scores, kept), min(each, classes))
    return kept, builder.pad_end(labels, (most, each), -1), builder.pad_end(values, (most, each))


def _class_by_class(
    builder: Builder, suppress: xla.Suppress, boxes: Tensor, scores: Tensor, slots: int, most: int
) -> Detections:
    by_class = builder.transpose(scores, (1, 0))
    kept = builder.emit(suppress, [boxes, by_class], (scores.shape[1], slots), INT32)
    values = builder.gather(Gather.in_lines(by_class.shape, 1), by_class, kept)
    values = builder.apply("select", builder.apply("less", kept, 0), -math.inf, values)
    values, places = builder.top_k(
        _BY_SCORE, builder.reshape(values, (kept.size,)), min(most, kept.size)
    )
    labels = builder.apply("div", places, slots)
    chosen = _rows(builder, builder.reshape(kept, (kept.size,)), places)
    return (
        chosen,
        builder.reshape(labels, (labels.size, 1)),
        builder.reshape(values, (values.size, 1)),
    )


def _outputs(builder: Builder, boxes: Tensor, found: Detections, length: int) -> list[Tensor]:
    """Boxes, classes, scores and their count. Places without a detection hold zeros."""
    kept, labels, values = found
    column = builder.reshape(kept, (kept.size, 1))
    is_real = builder.apply("greater_equal", builder.apply("minimum", column, labels), 0)

    def listed(x: Tensor, *trailing: int) -> Tensor:
        mask = builder.reshape(is_real, is_real.shape + (1,) * len(trailing))
        flat = builder.reshape(builder.apply("select", mask, x, 0), (1, is_real.size, *trailing))
        return builder.pad_end(flat, (1, length, *trailing))

    counted = builder.cast(builder.apply("greater_equal", kept, 0), FLOAT32)
    return [
        listed(_rows(builder, boxes, column), 4),
        listed(builder.cast(labels, FLOAT32)),
        listed(values),
        builder.emit(ops.Reduce("sum", (0,)), [counted], (1,)),
    ]
