"""Faults of operators whose two operands differ in shape."""

from glfuse.ir.fault import ON_CL, Fault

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


OPERAND_NOT_REPEATED = Fault(
    "operand_not_repeated",
    summary="ADD, SELECT or BATCH_MATMUL does not repeat an operand that is smaller",
    remedy="Repeat the operand with a TILE, or in an ADD put it second",
    engines=ON_CL,
)


ONE_HOT_FIRST_INDEX = Fault(
    "one_hot_first_index",
    summary="ONE_HOT takes the first index of a row for all the others",
    remedy="Give it the indices as a vector, and reshape the result",
    engines=ON_CL,
)
