"""Whether one model can be what `fix` made of another."""

from collections.abc import Sequence

from glfuse.ir.layout import Array, Shape
from glfuse.ir.model import Model
from glfuse.module.edges import TO_NHWC
from glfuse.reference import evaluate
from glfuse.reference.compare import error_of

_FAR_OFF = 0.25  # a quantized model that was lowered may round to other steps


def why_another_model(old: Model, new: Model, inputs: Sequence[Array]) -> str | None:
    """`--cut-at` may have given it other outputs, and `--nhwc` another layout."""
    if len(inputs) != len(new.graph.inputs):
        return "it has another number of inputs"
    given = [_in_layout(x, t.shape) for x, t in zip(inputs, new.graph.inputs, strict=True)]
    if [x.shape for x in given] != [tensor.shape for tensor in new.graph.inputs]:
        return "its inputs have other shapes"
    tensors = (*(tensor for node in old.graph for tensor in node.outputs), *old.graph.outputs)
    named = {tensor.name: tensor for tensor in tensors}
    in_place = dict(enumerate(old.graph.outputs))
    pairs = [(named.get(t.name, in_place.get(n)), t) for n, t in enumerate(new.graph.outputs)]
    before = evaluate(old.graph, inputs, keeps=[original for original, _ in pairs if original])
    after = evaluate(new.graph, given, keeps=())
    for original, output in pairs:
        wanted = None if original is None else _in_layout(before[original], output.shape)
        if wanted is None or wanted.shape != output.shape:
            return f"the original has nothing like its output {output.name!r}"
        if wanted.dtype.kind == "f" and error_of(after[output], wanted) > _FAR_OFF:
            return f"it computes other values for {output.name!r}"
    return None


def _in_layout(values: Array, shape: Shape) -> Array:
    return values.transpose(TO_NHWC) if values.ndim == 4 and values.shape != shape else values
