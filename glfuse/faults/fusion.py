"""Faults that come from merging or dropping nodes."""

from glfuse.editing import idioms
from glfuse.editing.editor import Editor, options
from glfuse.ir import ops
from glfuse.ir.fault import ON_BOTH, ON_DRIFT, Fault, Hazard
from glfuse.ir.layout import with_size
from glfuse.ir.tensor import Tensor

_MOST_JOINED = 15  # with the output, the 16 buffers of a device


def _copy_output(editor: Editor, hazard: Hazard) -> str | None:
    slots = [
        n
        for n, tensor in enumerate(editor.operator.outputs)
        if editor.model.graph.is_output(tensor)
    ]
    readers = hazard.readers or hazard.pattern
    if not slots and readers:  # it is an output only of the GPU's part
        own = editor.divert_output()
        editor.redirect_readers(editor.output, own, only=readers)
        idioms.copy(editor, own, editor.output)
        return "gave the tensor that the CPU reads a copy of its own"
    for slot in slots:
        output, own = editor.operator.outputs[slot], editor.divert_output(slot=slot)
        editor.redirect_readers(output, own)
        idioms.copy(editor, own, output)
    return "gave the model output a copy of its own" if slots else None


OUTPUT_FUSED_AWAY = Fault(
    "output_fused_away",
    summary="an output that has one consumer is merged with it, and lost",
    remedy="Give the output a copy of its own, such as a SUB of 0",
    repair=_copy_output,
    engines=ON_BOTH,
)


def copy_before(editor: Editor, hazard: Hazard) -> str:
    editor.set_input(0, idioms.copy(editor, editor.input()))
    return "put a copy before it"


INPLACE_REDECLARATION = Fault(
    "inplace_redeclaration",
    summary="SQRT, RSQRT or LOG after a pointwise convolution does not compile",
    remedy="Put a SUB of 0 between the two operators",
    repair=copy_before,
)


ADD_MERGED_INTO_EXTREMUM = Fault(
    "add_merged_into_extremum",
    summary="REDUCE_MAX or REDUCE_MIN of an ADD also counts an element of one operand",
    remedy="Put a SUB of 0 between the two operators",
    repair=copy_before,
    engines=ON_DRIFT,
)


def copy_after(editor: Editor, hazard: Hazard) -> str:
    idioms.copy(editor, editor.divert_output(), editor.output)
    return "put a copy after it"


DUPLICATE_INPUT = Fault(
    "duplicate_input",
    summary="dropping a reshape or a slice gives a node one tensor twice",
    remedy="Put a copy after the operator that changes nothing",
    repair=copy_after,
    engines=ON_BOTH,
)


def _split_shader(editor: Editor, hazard: Hazard) -> str:
    op, operands = editor.operator.parts[0].op, editor.operator.parts[0].inputs
    is_root = editor.operator.origin == hazard.origin
    if is_root and editor.name == "CONCATENATION" and isinstance(op, ops.Concat) and operands[2:]:
        return _concatenate_in_stages(editor, op.axis, operands)
    idioms.stored_copy(editor, editor.divert_output(), editor.output)
    return "split the shader after it, with a copy that is not fused"


def _concatenate_in_stages(editor: Editor, axis: int, operands: tuple[Tensor, ...]) -> str:
    count = min(len(operands) - 1, _MOST_JOINED)
    first, rest = operands[:count], operands[count:]
    shape = with_size(editor.output.shape, axis, sum(x.shape[axis] for x in first))
    table = options("Concatenation", axis=axis)
    joined = editor.emit("CONCATENATION", first, editor.tensor(editor.output, shape), table)
    editor.table.inputs = [x.index for x in (joined, *rest)]
    return f"joined its first {len(first)} operands beforehand"


TOO_MANY_BUFFERS = Fault(
    "too_many_buffers",
    summary="a fused shader binds more buffers than the device has",
    remedy="Split the shader with an operator that is not fused",
    repair=_split_shader,
    engines=ON_BOTH,
)
