"""Faults of operators that work along the wrong axis, or in the wrong way along it."""

from glfuse.ir.fault import ON_CL, ON_DRIFT, Fault

NEGATIVE_AXIS = Fault(
    "negative_axis",
    summary="TRANSPOSE and CUMSUM crash, or are wrong, on an axis counted from the end",
    remedy="Count the axes from the front",
    engines=ON_CL + ON_DRIFT,
)


FIRST_AXIS_AS_BATCH = Fault(
    "first_axis_as_batch",
    summary="below rank 4, the first axis is taken for a batch, and does not line up",
    remedy="Reshape the operands to rank 4, with leading axes of 1",
    engines=ON_CL + ON_DRIFT,
)


CUMSUM_FLAGS_IGNORED = Fault(
    "cumsum_flags_ignored",
    summary="CUMSUM ignores `exclusive` and `reverse`",
    remedy="Use a plain CUMSUM of a shifted input, or with a REVERSE_V2 on either side",
    engines=ON_CL + ON_DRIFT,
)


REVERSED_CHANNELS = Fault(
    "reversed_channels",
    summary="REVERSE_V2 of the last axis is wrong unless 4 divides its size",
    remedy="Add a last axis of size 1 before the REVERSE_V2, and drop it afterwards",
    engines=ON_DRIFT,
)


MEAN_MISPLACED = Fault(
    "mean_misplaced",
    summary="MEAN without `keep_dims` leaves its results where the kept axes would have them",
    remedy="Keep the axes, and drop them with a RESHAPE",
    engines=ON_CL,
)


INDICES_OVERRUN = Fault(
    "indices_overrun",
    summary="GATHER along the last axis reads past its indices, unless 4 divides their number",
    remedy="Add a last axis of size 1 before the GATHER, and drop it afterwards",
    engines=ON_CL,
)
