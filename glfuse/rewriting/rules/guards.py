"""Keeps finite what a SELECT does not choose.

A blend multiplies that side by 0, which does not clear a NaN; and a SELECT is often there to hide
a division by zero. So the side is computed anew, from harmless operands where it is not chosen.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from glfuse.ir import ops
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import FLOAT32, Tensor
from glfuse.reference.kinds import function_of
from glfuse.rewriting.rule import Site
from glfuse.rewriting.rules.signs import least_sign

# The operands that can make each function infinite or NaN. A 1 is safe for all.
_RISKY = {
    **dict.fromkeys(("exp", "log", "rsqrt", "sqrt"), (0,)),
    **dict.fromkeys(("div", "floor_div", "floor_mod"), (1,)),
    "pow": (0, 1),
}
_FURTHEST = 48  # operators before a side that are looked at

OneUnlessChosen = Callable[[Site, Tensor, Tensor], Tensor]  # of a tensor and a mask


@dataclass
class Guard:
    site: Site
    one_unless_chosen: OneUnlessChosen
    _done: dict[tuple[Tensor, Tensor], Tensor] = field(default_factory=dict)
    _risks: dict[Tensor, bool] = field(default_factory=dict)

    def guarded(self, x: Tensor, mask: Tensor) -> Tensor:
        """Equal to `x` where the mask is 1. Elsewhere it is finite, as far as the graph shows."""
        if (x, mask) not in self._done:
            self._done[x, mask] = self._anew(x, mask) if self._is_at_risk(x) else x
        return self._done[x, mask]

    def _is_at_risk(self, x: Tensor, depth: int = _FURTHEST) -> bool:
        if x.data is not None:
            return x.dtype == FLOAT32 and not np.isfinite(x.data).all()
        if x not in self._risks:
            node = self.site.float_source(x) if depth else None
            self._risks[x] = node is not None and (
                bool(self._risky_slots(node))
                or any(self._is_at_risk(operand, depth - 1) for operand in node.inputs)
            )
        return self._risks[x]

    def _risky_slots(self, node: Operator) -> list[int]:
        function = function_of(node.op)
        slots = [slot for slot in _RISKY.get(function or "", ()) if node.inputs[slot].data is None]
        if function in ("exp", "pow") or not slots:
            return slots
        is_safe = least_sign(self.site, node.inputs[slots[0]]) >= (0 if function == "sqrt" else 1)
        return [] if is_safe else slots

    def _anew(self, x: Tensor, mask: Tensor) -> Tensor:
        site = self.site
        if x.data is not None:
            return self.one_unless_chosen(site, x, mask)
        node = self.site.float_source(x)
        assert node
        op = node.op
        if isinstance(op, ops.Elementwise):
            risky = self._risky_slots(node)
            operands = (
                self.one_unless_chosen(site, operand, mask)
                if slot in risky
                else self.guarded(operand, mask)
                for slot, operand in enumerate(node.inputs)
            )
            return site.elementwise(op, *operands)
        if (inner := self._mask_of_operands(node, mask)) is None:
            return x
        return site.emit(op, [self.guarded(operand, inner) for operand in node.inputs], x.shape)

    def _mask_of_operands(self, node: Operator, mask: Tensor) -> Tensor | None:
        """None if a chosen value may stem from the same operands as one that is not."""
        site, x = self.site, node.output
        if mask.size == 1:
            is_shared = len(site.around.readers.get(x, ())) > 1 and isinstance(
                node.op, ops.Weighted
            )
            return None if is_shared else site.reshape(mask, ())
        if np.broadcast_shapes(mask.shape, x.shape) != x.shape:
            return None
        if isinstance(node.op, ops.Softmax) and mask.shape[-1] == 1:
            return mask
        if isinstance(node.op, ops.Reshape):
            return site.reshape(site.expand(mask, x.shape), node.inputs[0].shape)
        return None
