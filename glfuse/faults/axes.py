"""Faults of operators that work along the wrong axis, or in the wrong way along it."""

import math

from glfuse.editing import idioms
from glfuse.editing.editor import Editor, options
from glfuse.ir import ops
from glfuse.ir.fault import ON_DRIFT, Fault, Hazard


def _count_from_front(editor: Editor, hazard: Hazard) -> str:
    axes = editor.input(1).data
    assert axes is not None
    editor.set_input(1, editor.constant(axes % editor.input().rank))
    return "counted its axes from the front"


NEGATIVE_AXIS = Fault(
    "negative_axis",
    summary="TRANSPOSE and CUMSUM crash, or are wrong, on an axis counted from the end",
    remedy="Count the axes from the front",
    repair=_count_from_front,
    engines=ON_DRIFT,
)


def _along_width(editor: Editor, axis: int) -> None:
    """The operator works on the width of a map that holds the same elements."""
    x = editor.input()
    shape = 1, math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :])
    editor.set_input(0, idioms.reshape(editor, x, shape))
    editor.set_input(1, editor.constant(2))
    idioms.compute_as(editor, shape)


def _on_maps(editor: Editor, hazard: Hazard) -> str | None:
    if isinstance(op := editor.operator.parts[0].op, ops.CumulativeSum):
        _along_width(editor, op.axis)
        return "summed along the width of a map"
    shape = idioms.as_map(editor.output.shape)
    for slot, x in enumerate(editor.operator.inputs):
        assert x
        own = idioms.as_map(x.shape)
        if x.data is not None:
            editor.set_input(slot, editor.constant(x.data.reshape(own), like=x))
            continue
        x = x if x.shape == own else idioms.reshape(editor, x, own)
        editor.set_input(slot, idioms.expand(editor, x, (shape[0], *own[1:])))
    idioms.compute_as(editor, shape)
    return "gave its operands rank 4 and the same batch"


FIRST_AXIS_AS_BATCH = Fault(
    "first_axis_as_batch",
    summary="below rank 4, constants, CUMSUM and SOFTMAX do not follow the first axis",
    remedy="Reshape the operands to rank 4, with leading axes of 1",
    repair=_on_maps,
    engines=ON_DRIFT,
)


def _from_plain_sums(editor: Editor, hazard: Hazard) -> str:
    op, x, output = editor.operator.parts[0].op, editor.input(), editor.output
    assert isinstance(op, ops.CumulativeSum)
    editor.set_options(exclusive=False, reverse=False)
    if op.reverse:
        axis = editor.constant(op.axis)
        editor.set_input(0, x := editor.emit("REVERSE_V2", [x, axis]))
    sums = editor.divert_output()
    if op.exclusive:
        sums = editor.emit("SUB", [sums, x], None if op.reverse else output, options("Sub"))
    if op.reverse:
        editor.emit("REVERSE_V2", [sums, axis], output)
    return "built it from a plain CUMSUM"


CUMSUM_FLAGS_IGNORED = Fault(
    "cumsum_flags_ignored",
    summary="CUMSUM ignores `exclusive` and `reverse`",
    remedy="Use a plain CUMSUM, with a SUB of its input or a REVERSE_V2 on either side",
    repair=_from_plain_sums,
    engines=ON_DRIFT,
)


def _reverse_as_width(editor: Editor, hazard: Hazard) -> str | None:
    x, axes = editor.input(), editor.input(1).data
    if axes is None or axes.size > 1:
        return None
    _along_width(editor, x.rank - 1)
    return "reversed the width of a map"


REVERSED_CHANNELS = Fault(
    "reversed_channels",
    summary="REVERSE_V2 of the last axis is wrong unless 4 divides its size",
    remedy="Add a last axis of size 1 before the REVERSE_V2, and drop it afterwards",
    repair=_reverse_as_width,
    engines=ON_DRIFT,
)
