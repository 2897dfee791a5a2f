import numpy as np
import pytest

from glfuse.selftest.builder import ModelBuilder, options


@pytest.fixture
def trained():
    """A convolution and a RELU. `nudge` changes one weight; `extra` appends an operator."""

    def content(nudge=0.0, extra=None):
        weights = np.linspace(0.1, 1, 32).reshape(8, 1, 1, 4)
        weights[2, 0, 0, 1] += nudge
        builder = ModelBuilder()
        x = builder.input((1, 4, 4, 4))
        operands = [x, builder.constant(weights, name="kernel"), builder.constant(np.zeros(8))]
        y = builder.op("CONV_2D", operands, (1, 4, 4, 8), options("Conv2D", strideW=1, strideH=1))
        y = builder.op("RELU", [y])
        return builder.build(builder.op(extra, [y]) if extra else y)

    return content
