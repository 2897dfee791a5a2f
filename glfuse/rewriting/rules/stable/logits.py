"""A language model's logits may all lie far from zero, where a sum in halves blurs their order."""

import numpy as np

from glfuse.faults.precision import FP16_ROUNDING
from glfuse.ir import ops
from glfuse.ir.layout import Array
from glfuse.ir.model import FileOperator, Model
from glfuse.ir.tensor import FLOAT32, Tensor
from glfuse.module.operators import Stored
from glfuse.rewriting.rule import Site, floats, rule

_WEIGHTS, _BIAS = 1, 2
_FAR = 8  # deviations


def is_far_from_zero(logits: Array) -> bool:
    return bool(logits.size and np.any(np.abs(logits.mean(-1)) > _FAR * logits.std(-1)))


def head_of(model: Model) -> FileOperator | None:
    """The layer that gives the logits, if its weights are stored as floats."""
    x, graph = model.logits, model.graph
    while x and (key := graph.producer(x)) is not None and isinstance(graph[key].op, ops.Reshape):
        x = graph[key].inputs[0]
    layer = next((operator for operator in model.file_operators if x in operator.outputs), None)
    if not (layer and layer.origin.name == "FULLY_CONNECTED" and len(layer.parts) == 1):
        return None
    x, *constants = filter(None, layer.inputs)
    are_floats = all(c.data is not None and c.scales is None for c in constants)
    return layer if are_floats and x.dtype == layer.outputs[0].dtype == FLOAT32 else None


@rule(Stored, "summed what all the logits share apart from the rest", cures=[FP16_ROUNDING])
def centred_logits(site: Site, stored: Stored) -> Tensor | None:
    """The shared part errs alike for every token, so its sum leaves their order alone."""
    model = site.around.model
    if stored.operator.origin.name != "FULLY_CONNECTED" or not model:
        return None
    if stored.operator is not head_of(model):
        return None
    slots = enumerate(stored.operator.inputs)
    constants = {slot: np.asarray(x.data) for slot, x in slots if x and slot in (_WEIGHTS, _BIAS)}
    means = {
        slot: x.mean(0, np.float64, keepdims=True).astype(FLOAT32) for slot, x in constants.items()
    }
    centred = {slot: floats(x - means[slot]) for slot, x in constants.items()}
    site.needs_finite(site.x)
    rest = site.emit_stored(stored.with_operands(centred))
    shared = stored.with_operands({slot: floats(mean) for slot, mean in means.items()})
    return site.elementwise("add", rest, site.emit_stored(shared, (*rest.shape[:-1], 1)))


RULES = (centred_logits,)
