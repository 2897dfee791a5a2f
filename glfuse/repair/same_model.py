"""Whether one model can be what `fix` made of another."""

from collections.abc import Sequence

import numpy as np

from glfuse.checking.expectation import Expectation
from glfuse.ir.layout import Array, Shape
from glfuse.module.edges import TO_NHWC
from glfuse.reference import evaluate
from glfuse.reference.compare import error_of

_FAR_OFF = 0.25  # a quantized model that was lowered may round to other steps


def why_other_inputs(old: Sequence[Shape], new: Sequence[Shape]) -> str | None:
    """`--nhwc` may have given it another layout."""
    if len(old) != len(new):
        return "it has another number of inputs"
    for before, after in zip(old, new, strict=True):
        if _in_layout(np.broadcast_to(0, before), after).shape != after:
            return "its inputs have other shapes"
    return None


def why_other_outputs(old: Expectation, new: Expectation) -> str | None:
    """`--cut-at` may have given it other outputs. Values that are at hand are used."""
    if why := why_other_inputs([x.shape for x in old.inputs], [x.shape for x in new.inputs]):
        return why
    given = [_in_layout(x, like.shape) for x, like in zip(old.inputs, new.inputs, strict=True)]
    is_same_sample = all(map(np.array_equal, given, new.inputs))
    after = new.values if is_same_sample else evaluate(new.graph, given, keeps=())
    tensors = (*(tensor for node in old.graph for tensor in node.outputs), *old.graph.outputs)
    named = {tensor.name: tensor for tensor in tensors}
    in_place = dict(enumerate(old.graph.outputs))
    for place, output in enumerate(new.graph.outputs):
        original = named.get(output.name, in_place.get(place))
        wanted = None if original is None else _in_layout(old.values[original], output.shape)
        if wanted is None or wanted.shape != output.shape:
            return f"the original has nothing like its output {output.name!r}"
        if wanted.dtype.kind == "f" and error_of(after[output], wanted) > _FAR_OFF:
            return f"it computes other values for {output.name!r}"
    return None


def _in_layout(values: Array, shape: Shape) -> Array:
    return values.transpose(TO_NHWC) if values.ndim == 4 and values.shape != shape else values
