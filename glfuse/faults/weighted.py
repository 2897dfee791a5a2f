"""Faults of convolutions and matrix products."""

from glfuse.ir.fault import ON_ALL, ON_CL, ON_DRIFT, ON_GL, Fault

ACTIVATION_IGNORED = Fault(
    "activation_ignored",
    summary="TRANSPOSE_CONV drops its fused activation",
    remedy="Make the activation an operator of its own",
    engines=ON_ALL,
)


GROUPS_IGNORED = Fault(
    "groups_ignored",
    summary="a grouped pointwise convolution runs as if it had one group",
    remedy="Write the groups out as one convolution with zeros between them",
    engines=ON_GL + ON_DRIFT,
)


STRIDE_IGNORED = Fault(
    "stride_ignored",
    summary="a pointwise convolution with int8 weights ignores its stride",
    remedy="Give it a stride of 1, and take the pixels with a STRIDED_SLICE",
    engines=ON_DRIFT,
)


MATMUL_TRANSPOSE_IGNORED = Fault(
    "matmul_transpose_ignored",
    summary="BATCH_MATMUL ignores `adj_x` and `adj_y`",
    remedy="Transpose the operand beforehand, and clear the flag",
    engines=ON_GL + ON_CL,
)


IMPLICIT_FLATTEN = Fault(
    "implicit_flatten",
    summary="FULLY_CONNECTED does not flatten its input",
    remedy="Put a RESHAPE to rows as wide as the weights before it",
    engines=ON_CL + ON_DRIFT,
)


RUNTIME_OPERAND_BIAS = Fault(
    "runtime_operand_bias",
    summary="a layer loses its bias, or crashes, unless weights and bias are both constants",
    remedy="Leave the bias out, and add it with an ADD",
    engines=ON_DRIFT,
)


MATMUL_SAME_OPERAND = Fault(
    "matmul_same_operand",
    summary="BATCH_MATMUL of a tensor with itself crashes",
    remedy="Put a SUB of 0 before one of the two operands",
    engines=ON_DRIFT,
)


SPARSE_WEIGHTS_LOST = Fault(
    "sparse_weights_lost",
    summary="DENSIFY stays on the CPU, and the GPU never gets its weights",
    remedy="Convert the model without sparsity, so that its weights are stored dense",
    engines=ON_DRIFT,
)


DEQUANTIZED_CONSTANT_SHAPE = Fault(
    "dequantized_constant_shape",
    summary="integer weights of rank 2 or 3 behind a DEQUANTIZE stop the engine",
    remedy="Store those weights as floats or halves, or give the layer its integers directly",
    engines=ON_DRIFT,
)


DEPTH_MULTIPLIER_GARBLED = Fault(
    "depth_multiplier_garbled",
    summary="DEPTHWISE_CONV_2D with a multiplier and several channels mixes up its weights",
    remedy="Repeat each input channel beforehand, and use a multiplier of 1",
    engines=ON_CL,
)


SCALE_FOLDED_WRONGLY = Fault(
    "scale_folded_wrongly",
    summary="a MUL is folded into a convolution as if that had one group, or the same channels",
    remedy="Put a SUB of 0 between the two operators",
    engines=ON_CL,
)


WEIGHTS_TOO_LARGE = Fault(
    "weights_too_large",
    summary="in fp32, a dense layer or a table of over 128 MiB does not fit one buffer",
    remedy="Split it by its output channels, and join the results",
    engines=ON_DRIFT,
)
