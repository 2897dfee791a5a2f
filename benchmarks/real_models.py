"""Three networks at their real sizes, with seeded random weights, as the converter writes them.

python -m benchmarks.real_models FOLDER
"""

import argparse
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from glfuse.selftest.builder import ModelBuilder, Ref, options

_SAME, _VALID = schema.Padding.SAME, schema.Padding.VALID
_TABLES = {"ADD": "Add", "SUB": "Sub", "MUL": "Mul"}
_SILU_GAIN = 1.65  # keeps the activations of a deep network near 1
_MASKED = -2.37e38  # what Keras puts in place of a masked score


class Network(ModelBuilder):
    """Layers whose weights keep the variance of their input."""

    def __init__(self) -> None:
        super().__init__()
        self.rng = np.random.default_rng(0)

    def weights(self, shape: Sequence[int], deviation: float, mean: float = 0) -> Ref:
        return self.constant(self.rng.normal(mean, deviation, shape))

    def integers(self, values: object) -> Ref:
        return self.constant(values, "int32")

    def binary(self, name: str, a: Ref, b: Ref | float, dtype: str | None = None) -> Ref:
        b = b if isinstance(b, Ref) else self.constant(b, a.dtype)
        table = options(_TABLES[name]) if name in _TABLES else None
        return self.op(name, [a, b], np.broadcast_shapes(a.shape, b.shape), table, dtype)

    def reshape(self, x: Ref, *shape: int) -> Ref:
        return self.op("RESHAPE", [x, self.integers(shape)], shape)

    def transpose(self, x: Ref, *axes: int) -> Ref:
        return self.op("TRANSPOSE", [x, self.integers(axes)], [x.shape[axis] for axis in axes])

    def join(self, pieces: Sequence[Ref], axis: int = -1) -> Ref:
        shape = list(pieces[0].shape)
        shape[axis] = sum(piece.shape[axis] for piece in pieces)
        return self.op("CONCATENATION", pieces, shape, options("Concatenation", axis=axis))

    def reduce(self, name: str, x: Ref, axis: int, keeps: bool) -> Ref:
        shape = (*x.shape[:axis], *[1] * keeps, *x.shape[axis + 1 :])
        return self.op(name, [x, self.integers([axis])], shape, options("Reducer", keepDims=keeps))

    def channels(self, x: Ref, start: int, stop: int) -> Ref:
        """`x[:, :, start:stop]`."""
        bounds = map(self.integers, ([0, 0, start], [0, 0, stop], [1, 1, 1]))
        table = options("StridedSlice", beginMask=3, endMask=3)
        return self.op("STRIDED_SLICE", [x, *bounds], (*x.shape[:2], stop - start), table)

    def softmax(self, x: Ref) -> Ref:
        return self.op("SOFTMAX", [x], table=options("Softmax", beta=1.0))

    def convolution(self, x: Ref, width: int, size: int, stride: int = 1, gain: float = 1) -> Ref:
        _, rows, columns, depth = x.shape
        weights = self.weights((width, size, size, depth), gain / (size * math.sqrt(depth)))
        table = options("Conv2D", padding=_SAME, strideH=stride, strideW=stride)
        shape = 1, rows // stride, columns // stride, width
        return self.op("CONV_2D", [x, weights, self.weights([width], 0.1)], shape, table)

    def dense(self, x: Ref, width: int) -> Ref:
        depth = x.shape[-1]
        operands = [x, self.weights((width, depth), depth**-0.5), self.weights([width], 0.02)]
        table = options("FullyConnected", keepNumDims=True)
        return self.op("FULLY_CONNECTED", operands, (*x.shape[:-1], width), table, version=5)


class Transformer(Network):
    def layer_norm(self, x: Ref) -> Ref:
        mean = self.reduce("MEAN", x, 2, keeps=True)
        centred = self.binary("SUB", x, mean)
        drift = self.op("SQUARE", [self.reduce("MEAN", centred, 2, keeps=True)])
        squares = self.binary("SQUARED_DIFFERENCE", x, mean)
        variance = self.binary("SUB", self.reduce("MEAN", squares, 2, keeps=True), drift)
        inverse = self.op("RSQRT", [self.binary("ADD", variance, 1e-6)])
        scale = self.binary("MUL", inverse, self.weights(x.shape[2:], 0.1, mean=1))
        scaled = self.binary("MUL", centred, scale)
        return self.binary("ADD", scaled, self.weights(x.shape[2:], 0.02))

    def product(self, a: Ref, b: Ref) -> Ref:
        return self.op("BATCH_MATMUL", [a, b], (*a.shape[:3], b.shape[3]), options("BatchMatMul"))

    def attention(self, x: Ref, heads: int, mask: Ref | None = None) -> Ref:
        _, tokens, width = x.shape

        def projected(*axes: int) -> Ref:
            by_head = self.reshape(self.dense(x, width), 1, tokens, heads, width // heads)
            return self.transpose(by_head, *axes)

        scores = self.product(projected(0, 2, 1, 3), projected(0, 2, 3, 1))
        scores = self.binary("MUL", scores, math.sqrt(heads / width))
        if mask:
            operands = [mask, scores, self.constant(_MASKED)]
            scores = self.op("SELECT_V2", operands, scores.shape, dtype="float32")
        mixed = self.product(self.softmax(scores), projected(0, 2, 1, 3))
        return self.dense(self.reshape(self.transpose(mixed, 0, 2, 1, 3), *x.shape), width)

    def feed_forward(self, x: Ref) -> Ref:
        hidden = self.op("GELU", [self.dense(x, 4 * x.shape[2])], table=options("Gelu"))
        return self.dense(hidden, x.shape[2])


class Yolo(Network):
    BINS, CLASSES = 16, 80

    def unit(self, x: Ref, width: int, size: int = 3, stride: int = 1) -> Ref:
        y = self.convolution(x, width, size, stride, _SILU_GAIN)
        return self.binary("MUL", y, self.op("LOGISTIC", [y]))

    def stage(self, x: Ref, width: int, blocks: int = 1, is_residual: bool = False) -> Ref:
        """The block that its authors call C2f."""
        whole = self.unit(x, width, 1)
        pieces = [self.tensor((*x.shape[:3], width // 2)) for _ in range(2)]
        self.operator("SPLIT", [self.integers(-1), whole], pieces, options("Split", numSplits=2))
        for _ in range(blocks):
            y = self.unit(self.unit(pieces[-1], width // 2), width // 2)
            pieces.append(self.binary("ADD", pieces[-1], y) if is_residual else y)
        return self.unit(self.join(pieces), width, 1)

    def pyramid(self, x: Ref) -> Ref:
        table = options("Pool2D", padding=_SAME, strideH=1, strideW=1)
        table.filterHeight = table.filterWidth = 5
        pooled = [self.unit(x, x.shape[3] // 2, 1)]
        for _ in range(3):
            pooled.append(self.op("MAX_POOL_2D", pooled[-1:], table=table))
        return self.unit(self.join(pooled), x.shape[3], 1)

    def doubled(self, x: Ref) -> Ref:
        size = 2 * x.shape[1], 2 * x.shape[2]
        table = options("ResizeNearestNeighbor", halfPixelCenters=True)
        operands, shape = [x, self.integers(size)], (1, *size, x.shape[3])
        return self.op("RESIZE_NEAREST_NEIGHBOR", operands, shape, table, version=3)

    def head(self, x: Ref) -> Ref:
        widths = 4 * self.BINS, self.CLASSES
        both = self.join([self.convolution(self.unit(self.unit(x, n), n), n, 1) for n in widths])
        return self.reshape(both, 1, x.shape[1] * x.shape[2], sum(widths))

    def decoded(self, maps: Sequence[Ref], side: int) -> Ref:
        raw, cells = self.join([self.head(x) for x in maps], 1), [x.shape[1] for x in maps]
        grids = [np.indices((n, n))[::-1].reshape(2, -1).T + 0.5 for n in cells]
        anchors = self.constant(np.concatenate(grids)[None])
        strides = np.concatenate([np.full(n * n, side / n) for n in cells])[None, :, None]
        bins = self.reshape(self.channels(raw, 0, 4 * self.BINS), *raw.shape[:2], 4, self.BINS)
        weighted = self.binary("MUL", self.softmax(bins), self.constant(np.arange(self.BINS)))
        distances = self.reduce("SUM", weighted, 3, keeps=False)
        low = self.binary("SUB", anchors, self.channels(distances, 0, 2))
        high = self.binary("ADD", self.channels(distances, 2, 4), anchors)
        centre = self.binary("MUL", self.binary("ADD", low, high), 0.5)
        boxes = self.join([centre, self.binary("SUB", high, low)])
        scores = self.op("LOGISTIC", [self.channels(raw, 4 * self.BINS, raw.shape[2])])
        both = self.join([self.binary("MUL", boxes, self.constant(strides)), scores])
        return self.transpose(both, 0, 2, 1)


def yolo_v8n(side: int = 640) -> bytes:
    net = Yolo()
    x, features = net.unit(net.input((1, side, side, 3), name="image"), 16, stride=2), []
    for width, blocks in ((32, 1), (64, 2), (128, 2), (256, 1)):
        features.append(x := net.stage(net.unit(x, width, stride=2), width, blocks, True))
    top = net.pyramid(x)
    middle = net.stage(net.join([net.doubled(top), features[2]]), 128)
    maps = [net.stage(net.join([net.doubled(middle), features[1]]), 64)]
    for beside in (middle, top):
        halved = net.unit(maps[-1], maps[-1].shape[3], stride=2)
        maps.append(net.stage(net.join([halved, beside]), beside.shape[3]))
    return net.build(net.decoded(maps, side))


def vit_ti(side: int = 224, layers: int = 12, width: int = 192) -> bytes:
    net = Transformer()
    patches = net.convolution(net.input((1, side, side, 3), name="image"), width, 16, 16)
    net.graph.operators[-1].builtinOptions.padding = _VALID
    tokens = net.reshape(patches, 1, (side // 16) ** 2, width)
    x = net.join([net.weights((1, 1, width), 0.5), tokens], 1)
    x = net.binary("ADD", x, net.weights(x.shape, 0.5))
    for _ in range(layers):
        x = net.binary("ADD", x, net.attention(net.layer_norm(x), heads=3))
        x = net.binary("ADD", x, net.feed_forward(net.layer_norm(x)))
    bounds = map(net.integers, ([0, 0, 0], [0, 1, 0], [1, 1, 1]))
    table = options("StridedSlice", beginMask=5, endMask=5, shrinkAxisMask=2)
    first = net.op("STRIDED_SLICE", [net.layer_norm(x), *bounds], (1, width), table)
    return net.build(net.dense(first, 1000))


def bert(tokens: int = 128, layers: int = 6, width: int = 384, words: int = 30522) -> bytes:
    net, heads = Transformer(), 12
    ids, attended = (net.input((1, tokens), "int32", name=name) for name in ("ids", "mask"))
    operands = [net.binary("LESS", ids, 0, "bool"), net.binary("ADD", ids, words), ids]
    operands = [net.weights((words, width), 1), net.op("SELECT", operands, dtype="int32")]
    x = net.op("GATHER", operands, (1, tokens, width), options("Gather"))
    x = net.layer_norm(net.binary("ADD", x, net.weights(x.shape, 0.5)))
    keys = net.reshape(net.op("CAST", [attended], dtype="bool"), 1, 1, 1, tokens)
    everywhere = net.constant(np.ones((1, heads, tokens, tokens)), "bool")
    mask = net.binary("LOGICAL_AND", keys, everywhere)
    for _ in range(layers):
        x = net.layer_norm(net.binary("ADD", x, net.attention(x, heads, mask)))
        x = net.layer_norm(net.binary("ADD", x, net.feed_forward(x)))
    pooled = net.reduce("MEAN", x, 1, keeps=False)
    return net.build(net.op("L2_NORMALIZATION", [pooled], table=options("L2Norm")))


MODELS = {"yolo_v8n": yolo_v8n, "vit_ti": vit_ti, "bert": bert}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for name, build in MODELS.items():
        (folder / f"{name}.tflite").write_bytes(build())


if __name__ == "__main__":
    main()
