"""Faults of operators whose two operands differ in shape."""

from glfuse.ir.fault import Fault

BROADCAST_OPERAND_REBOUND = Fault(
    "broadcast_operand_rebound",
    summary="after fusion, SUB, DIV and the like read the wrong tensor",
    remedy="Resize the small operand to the shape of the large one",
)


SMALL_OPERAND_FIRST = Fault(
    "small_operand_first",
    summary="SUB, DIV and the like abort unless only the second operand is small",
    remedy="Resize the small operand to the shape of the large one",
)


CONSTANT_BROADCAST = Fault(
    "constant_broadcast",
    summary="ADD or MUL does not repeat a tensor or its constant",
    remedy="Give the constant and the tensor the shape of the result",
)
