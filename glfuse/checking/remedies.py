"""What a model's author can do about each kind of finding. docs/faults.md explains each."""

from collections.abc import Iterable

from glfuse.base.errors import InputError
from glfuse.checking.report import Finding
from glfuse.ir.trace import Fault

_FIX = "; `glfuse fix` does that"

REMEDIES = {
    "activation_ignored": f"Make the activation an operator of its own{_FIX}.",
    "argmax_indices": "Hand the indices only to MaxUnpooling2D, and do not make them an output.",
    "batch_ignored": "Convert the model with a batch of 1, and run it once for each item.",
    "broadcast_operand_rebound": f"Resize the small operand to the shape of the large one{_FIX}.",
    "constant_broadcast": f"Give the constant and the tensor the shape of the result{_FIX}.",
    "duplicate_input": f"Put a copy after the operator that changes nothing{_FIX}.",
    "fp16_overflow": "Scale the tensor down, as `glfuse fix` tries to, or disallow precision loss.",
    "fp16_rounding": "Keep the values near zero, or disallow precision loss in the delegate.",
    "groups_ignored": f"Write the groups out as one convolution with zeros between them{_FIX}.",
    "inplace_redeclaration": f"Put a SUB of 0 between the two operators{_FIX}.",
    "landmarks_rotation": "Choose rotation landmarks that never share a coordinate exactly.",
    "leaky_relu_slope": f"Use PRELU with that slope{_FIX}.",
    "lstm_units": "Pad the cell to a multiple of four units.",
    "matmul_transpose_ignored": f"Store the constant transposed, and clear the flag{_FIX}.",
    "mismatch": "`glfuse reduce` shrinks the model to a case that is ready for a bug report.",
    "output_fused_away": f"Give the output a copy of its own, such as a SUB of 0{_FIX}.",
    "pad_merged_into_pool": f"Put a SUB of 0 between the PAD and the pool{_FIX}.",
    "pad_value_ignored": f"Pad with zeros, and add a constant that holds the border{_FIX}.",
    "pow_negative_base": f"Write a whole power with MUL, or make sure the base is positive{_FIX}.",
    "quantization_rounding": "Nothing is wrong with any one operator; test the model's accuracy.",
    "small_operand_first": f"Resize the small operand to the shape of the large one{_FIX}.",
    "spare_lanes": f"Clear the spare lanes before they are read, with a reshape or a slice{_FIX}.",
    "tiled_mean": f"Use AVERAGE_POOL_2D over the whole map{_FIX}.",
    "too_many_buffers": f"Split the shader with an operator that is not fused{_FIX}.",
    "transpose_conv_padding": f"Use VALID padding and crop the result{_FIX}.",
    "unpooling_size": "Use VALID padding, and a stride that equals the window.",
    "undefined_nan": "Give the model inputs on which it computes no NaN.",
    "unsupported": "Rewrite it with operators that the delegate has; `glfuse fix` knows some.",
}


def require_codes(codes: Iterable[str]) -> set[str]:
    if unknown := (given := set(codes)) - REMEDIES.keys():
        raise InputError(
            f"there is no finding {min(unknown)!r}; the codes are {', '.join(REMEDIES)}"
        )
    return given


def finding_of(fault: Fault, lines: tuple[str, ...] = ()) -> Finding:
    return Finding(
        fault.code,
        fault.origin.position,
        fault.tensor.name,
        fault.message,
        REMEDIES[fault.code],
        fault.fatal or fault.predicted,
        fault.switch,
        lines,
    )
