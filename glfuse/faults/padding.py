"""Faults at the border of a map."""

from glfuse.ir.fault import ON_ALL, ON_CL, ON_DRIFT, Fault

PAD_MERGED_INTO_POOL = Fault(
    "pad_merged_into_pool",
    summary="a pool takes over the PAD before it, and skips the zeros",
    remedy="Put a SUB of 0 between the PAD and the pool",
    engines=ON_ALL,
)


PAD_VALUE_IGNORED = Fault(
    "pad_value_ignored",
    summary="PADV2 pads with 0, whatever its value",
    remedy="Pad with zeros, and add a constant that holds the border",
    engines=ON_ALL,
)


INFINITE_PAD_VALUE = Fault(
    "infinite_pad_value",
    summary="PADV2 with an infinite value does not compile",
    remedy="Pad with zeros, and add a constant that holds the border",
    engines=ON_CL + ON_DRIFT,
)


INTEGER_PAD = Fault(
    "integer_pad",
    summary="PAD of integers or booleans does not compile",
    remedy="Join the border on with a CONCATENATION",
    engines=ON_DRIFT,
)


TRANSPOSE_CONV_PADDING = Fault(
    "transpose_conv_padding",
    summary="a transposed convolution with SAME padding shifts its result",
    remedy="Use VALID padding and crop the result",
    engines=ON_ALL,
)


PAD_AXES_SHIFTED = Fault(
    "pad_axes_shifted",
    summary="PAD is wrong at rank 3 with several rows, and when it pads a batch of one",
    remedy="Reshape to rank 4 with a batch of 1 before the PAD, and back after it",
    engines=ON_CL + ON_DRIFT,
)
