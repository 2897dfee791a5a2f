"""What lies in the lanes past a tensor's last channel can reach real channels."""

import math

from glfuse.editing import idioms
from glfuse.editing.editor import Editor
from glfuse.ir.fault import ON_BOTH, Detection, Fault, Hazard
from glfuse.ir.layout import LANES
from glfuse.ir.tensor import Tensor


def _clear_lanes(editor: Editor, hazard: Hazard) -> str:
    for x in dict.fromkeys(editor.operator.inputs):
        if x and x.data is None and x.layout.channels % LANES:
            if hazard.engine == "drift":
                cleared = idioms.tiled_once(editor, x)
            else:
                cleared = _cleared(editor, x, math.isfinite(hazard.spare_value))
            editor.redirect_readers(x, cleared, start=editor.operator.origin.position)
    return "cleared the spare lanes of its input"


def _cleared(editor: Editor, x: Tensor, are_finite: bool) -> Tensor:
    """By the cheapest means that works for this tensor."""
    if are_finite and x.layout.channels > 1:  # one channel would make the ones a scalar
        return idioms.times_ones(editor, x)
    if x.rank >= 3:
        return idioms.sliced_whole(editor, x)
    # The delegate slices only from rank 3, and drops these two reshapes.
    row = idioms.reshape(editor, x, (x.shape[0], 1, x.size // x.shape[0]))
    return idioms.reshape(editor, idioms.sliced_whole(editor, row), x.shape)


SPARE_LANES = Fault(
    "spare_lanes",
    summary="a value in the lanes past the last channel reaches real channels",
    remedy="Clear the spare lanes before they are read, with a TILE of ones",
    detection=Detection.RUN,
    repair=_clear_lanes,
    engines=ON_BOTH,
)
