"""The three ways in which converters spell a normalization of the channels.

Each takes a `Draft`, and returns the tensors that it computes by name, with the result last.
"""

import numpy as np

EPSILON = 1e-3


def _mean(draft, x, axis=-1):
    axis %= len(x.shape)
    shape = *x.shape[:axis], 1, *x.shape[axis + 1 :]
    return draft.op("MEAN", [x, draft.integers([axis])], shape, "Reducer", keepDims=True)


def _binary(draft, name, a, b):
    shape = np.broadcast_shapes(a.shape, b.shape)
    return draft.op(name, [a, b], shape, name.title().replace("_", ""))


def _inverse_root(draft, variance):
    return draft.op("RSQRT", [_binary(draft, "ADD", variance, draft.builder.constant(EPSILON))])


def centring(draft, x, other=None, axis=-1, square="SQUARE"):
    """As PyTorch's is exported. `other` stands in the place of `x` in the subtraction."""
    mean = _mean(draft, x, axis)
    centred = _binary(draft, "SUB", other or x, mean)
    squares = draft.op(square, [centred] * (2 if square == "MUL" else 1))
    variance = _mean(draft, squares, axis)
    result = _binary(draft, "MUL", centred, _inverse_root(draft, variance))
    return {"mean": mean, "variance": variance, "result": result}


def folding(draft, x, other=None, axis=-1):
    """As in Keras, with the mean folded into the offset. `other` is scaled in the place of `x`."""
    mean = _mean(draft, x, axis)
    variance = _mean(draft, _binary(draft, "SQUARED_DIFFERENCE", x, mean), axis)
    gain, bias = draft.constant(x.shape[-1:], 0.5, 1.5), draft.constant(x.shape[-1:])
    scale = _binary(draft, "MUL", _inverse_root(draft, variance), gain)
    scaled, shift = _binary(draft, "MUL", other or x, scale), _binary(draft, "MUL", mean, scale)
    offset = _binary(draft, "SUB", bias, shift)
    return {"mean": mean, "variance": variance, "result": _binary(draft, "ADD", scaled, offset)}


def from_moments(draft, x, axis=-1, is_swapped=False, gain=1.0):
    """As in Flax, which itself takes the variance in one pass."""
    mean, power = _mean(draft, x, axis), _mean(draft, draft.op("SQUARE", [x]), axis)
    variance = _binary(draft, "SUB", power, draft.op("SQUARE", [mean]))
    gains = draft.builder.constant(np.full(x.shape[-1], gain))
    scale = _binary(draft, "MUL", _inverse_root(draft, variance), gains)
    centred = _binary(draft, "SUB", *((mean, x) if is_swapped else (x, mean)))
    return {"mean": mean, "variance": variance, "result": _binary(draft, "MUL", centred, scale)}
