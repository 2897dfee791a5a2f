"""What stands between a caller's arrays and a plan's buffers."""

from collections.abc import Sequence

import numpy as np

from glfuse.base.errors import DelegateError
from glfuse.ir.layout import Array
from glfuse.ir.plan import Plan
from glfuse.ir.tensor import Tensor


def require_runnable(plan: Plan) -> None:
    """The emulation has no CPU to fall back to, and fails where the real delegate fails."""
    messages = [f"  {h.code}: {h.message}" for h in plan.trace.hazards if h.is_certain]
    if messages:
        advice = "`--fusion tuned` runs it; `glfuse check` says more."
        raise DelegateError(
            "\n".join(["the delegate would not run this model:", *messages, advice])
        )


def stored_inputs(plan: Plan, arrays: Sequence[Array]) -> list[Array]:
    triples = zip(plan.inputs, arrays, plan.graph.inputs, strict=True)
    return [resized(tensor.to_values(array), stored) for tensor, array, stored in triples]


def returned_outputs(plan: Plan, stored: Sequence[Array]) -> list[Array]:
    pairs = zip(plan.outputs, stored, strict=True)
    return [tensor.from_values(resized(values, tensor)) for tensor, values in pairs]


def resized(values: Array, tensor: Tensor) -> Array:
    """The delegate stores one batch item: the rest is cut off going in, and zeros coming out."""
    flat = values.reshape(-1)[: tensor.size]
    whole = flat if flat.size == tensor.size else np.pad(flat, (0, tensor.size - flat.size))
    return whole.reshape(tensor.shape)
