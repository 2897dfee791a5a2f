"""Faults of operators whose two operands differ in shape."""

from glfuse.editing import idioms
from glfuse.editing.editor import Editor
from glfuse.ir.fault import Fault, Hazard

_OPERATORS = (
    *("ADD", "DIV", "FLOOR_DIV", "FLOOR_MOD", "MAXIMUM", "MINIMUM"),
    *("MUL", "POW", "SQUARED_DIFFERENCE", "SUB"),
)


def _expand_operands(editor: Editor, hazard: Hazard) -> str:
    operands, shape = {slot: editor.input(slot) for slot in (0, 1)}, editor.output.shape
    for slot, x in operands.items():
        is_plain_constant = x.data is not None and x.size in (1, x.layout.channels)
        if x.shape != shape and not is_plain_constant:
            editor.set_input(slot, idioms.expand(editor, x, shape))
    return "expanded its operands to the shape of its result"


EXPANSIONS = dict.fromkeys(_OPERATORS, _expand_operands)

BROADCAST_OPERAND_REBOUND = Fault(
    "broadcast_operand_rebound",
    summary="after fusion, SUB, DIV and the like read the wrong tensor",
    remedy="Resize the small operand to the shape of the large one",
    repair=_expand_operands,
)


SMALL_OPERAND_FIRST = Fault(
    "small_operand_first",
    summary="SUB, DIV and the like abort unless only the second operand is small",
    remedy="Resize the small operand to the shape of the large one",
    repair=_expand_operands,
)


CONSTANT_BROADCAST = Fault(
    "constant_broadcast",
    summary="ADD or MUL does not repeat a tensor or its constant",
    remedy="Give the constant and the tensor the shape of the result",
    repair=_expand_operands,
)
