"""Faults that come from merging or dropping nodes."""

from glfuse.ir.fault import ON_ALL, ON_CL, ON_DRIFT, ON_GL, Fault

OUTPUT_FUSED_AWAY = Fault(
    "output_fused_away",
    summary="an output that has one consumer is merged with it, and lost",
    remedy="Give the output a copy of its own, such as a SUB of 0",
    engines=ON_ALL,
)


INPLACE_REDECLARATION = Fault(
    "inplace_redeclaration",
    summary="SQRT, RSQRT or LOG after a pointwise convolution does not compile",
    remedy="Put a SUB of 0 between the two operators",
)


ADD_MERGED_INTO_EXTREMUM = Fault(
    "add_merged_into_extremum",
    summary="REDUCE_MAX or REDUCE_MIN of an ADD also counts an element of one operand",
    remedy="Put a SUB of 0 between the two operators",
    engines=ON_DRIFT,
)


LINKED_TYPE_CHANGE = Fault(
    "linked_type_change",
    summary="a comparison or a CAST is linked to a kernel that broadcasts, which does not compile",
    remedy="Repeat the smaller operand with a TILE",
    engines=ON_CL,
)


LINKED_WITHOUT_BATCH = Fault(
    "linked_without_batch",
    summary="an ADD with a batch is linked to a kernel without one, which then does not compile",
    remedy="Repeat the smaller operand with a TILE",
    engines=ON_CL,
)


DUPLICATE_INPUT = Fault(
    "duplicate_input",
    summary="dropping a reshape or a slice gives a node one tensor twice",
    remedy="Put a copy after the operator that changes nothing",
    engines=ON_ALL,
)


TOO_MANY_BUFFERS = Fault(
    "too_many_buffers",
    summary="a fused shader binds more buffers than the device has",
    remedy="Split the shader with an operator that is not fused",
    engines=ON_GL + ON_DRIFT,
)
