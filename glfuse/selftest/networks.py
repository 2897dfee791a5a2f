"""Small networks with layers of realistic sizes and seeded weights, for timing a driver."""

import math
from collections.abc import Callable

import numpy as np

from glfuse.ir.layout import Shape
from glfuse.selftest.builder import ModelBuilder, Ref, options
from glfuse.selftest.case import Case
from glfuse.selftest.cases.table import Activation
from glfuse.selftest.cases.windows import window


class _Network(ModelBuilder):
    def __init__(self) -> None:
        super().__init__()
        self._rng = np.random.default_rng(0)

    def _parameters(self, shape: Shape, fan_in: int, width: int) -> list[Ref]:
        """Weights that keep the variance of their input, and a bias."""
        weights = self._rng.normal(0, fan_in**-0.5, shape)
        return [self.constant(weights), self.constant(self._rng.normal(0, 0.1, width))]

    def convolution(
        self, x: Ref, width: int, size: int = 1, stride: int = 1, activation: int = Activation.RELU6
    ) -> Ref:
        shape = width, size, size, x.shape[3]
        operands = [x, *self._parameters(shape, math.prod(shape[1:]), width)]
        table = window("Conv2D", stride=(stride, stride), activation=activation)
        return self.op("CONV_2D", operands, _strided(x, stride, width), table)

    def depthwise(self, x: Ref, stride: int) -> Ref:
        width = x.shape[3]
        operands = [x, *self._parameters((1, 3, 3, width), 9, width)]
        table = window("DepthwiseConv2D", stride=(stride, stride), activation=Activation.RELU6)
        table.depthMultiplier = 1
        return self.op("DEPTHWISE_CONV_2D", operands, _strided(x, stride, width), table)

    def add(self, a: Ref, b: Ref) -> Ref:
        return self.op("ADD", [a, b], table=options("Add"))

    def case(self, x: Ref, result: Ref) -> Case:
        return Case(self.build(result), [self._rng.uniform(-1, 1, x.shape).astype(np.float32)])


def _strided(x: Ref, stride: int, width: int) -> Shape:
    return 1, x.shape[1] // stride, x.shape[2] // stride, width


def _inverted_residuals() -> Case:
    net = _Network()
    x = net.input((1, 224, 224, 3))
    y = net.convolution(x, 16, 3, stride=2)
    for width, stride in (24, 2), (24, 1), (32, 2), (32, 1), (64, 2), (64, 1):
        wide = net.depthwise(net.convolution(y, 6 * y.shape[3]), stride)
        narrow = net.convolution(wide, width, activation=Activation.NONE)
        y = net.add(narrow, y) if narrow.shape == y.shape else narrow
    return net.case(x, y)


def _residuals() -> Case:
    net = _Network()
    x = net.input((1, 56, 56, 64))
    y = net.convolution(x, 128, 3, stride=2)
    inner = net.convolution(net.convolution(y, 128, 3), 128, 3, activation=Activation.NONE)
    return net.case(x, net.add(inner, y))


def _feed_forward() -> Case:
    net = _Network()
    x = y = net.input((1, 14, 14, 192))
    for _ in range(3):
        hidden = net.op("HARD_SWISH", [net.convolution(y, 768, activation=Activation.NONE)])
        y = net.add(net.convolution(hidden, 192, activation=Activation.NONE), y)
    return net.case(x, y)


NETWORKS: dict[str, Callable[[], Case]] = {
    "6 inverted residual blocks, from 224x224x3": _inverted_residuals,
    "3 convolutions of 3x3, at 28x28x128": _residuals,
    "3 feed-forward blocks, 196 tokens of 192": _feed_forward,
}
