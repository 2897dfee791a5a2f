"""Faults of single operators."""

import numpy as np

from glfuse.ir.fault import ON_ALL, ON_CL, ON_DRIFT, ON_GL, Detection, Fault
from glfuse.ir.model import FileOperator
from glfuse.ir.tensor import Values

TILED_MEAN = Fault(
    "tiled_mean",
    summary="MEAN over a map launches 8x8 threads, however many tiles there are",
    remedy="Use AVERAGE_POOL_2D over the whole map",
)


LEAKY_RELU_SLOPE = Fault(
    "leaky_relu_slope",
    summary="LEAKY_RELU is wrong for a slope outside 0 to 1",
    remedy="Use PRELU with that slope",
    engines=ON_ALL,
)


SLOPE_NAMES_CLASH = Fault(
    "slope_names_clash",
    summary="a kernel into which a PRELU and a LEAKY_RELU are linked does not compile",
    remedy="Use PRELU in place of the LEAKY_RELU",
    engines=ON_CL + ON_DRIFT,
)


def _has_base_of_zero_or_less(operator: FileOperator, values: Values) -> bool:
    base = operator.parts[0].inputs[0]
    return bool(np.any((values[base] if base.data is None else base.data) <= 0))


POW_NEGATIVE_BASE = Fault(
    "pow_negative_base",
    summary="POW has no result for a negative base",
    remedy="Write a whole power with MUL, or make sure the base is positive",
    can_strike=_has_base_of_zero_or_less,
    engines=ON_GL + ON_DRIFT,
)


GELU_APPROXIMATION_IGNORED = Fault(
    "gelu_approximation_ignored",
    summary="GELU is exact even if it should approximate, which moves it by up to 0.0005",
    remedy="Write the approximation out with TANH",
    engines=ON_CL,
    is_rare=True,
)


POOL_FLOOR = -10000
MAX_POOL_FLOOR = Fault(
    "max_pool_floor",
    summary=f"MAX_POOL_2D gives nothing below {POOL_FLOOR}",
    remedy="Take the MAXIMUM of a slice for each place in the window",
    engines=ON_CL,
    is_rare=True,
)


CUMSUM_IN_HALVES = Fault(
    "cumsum_in_halves",
    summary="the kernel of CUMSUM does not compile in fp16",
    remedy="Write it as ADDs of shifted copies",
    detection=Detection.FP16_RUN,
    engines=ON_CL,
)


BATCH_IGNORED = Fault(
    "batch_ignored",
    summary="only the first item of a batch is computed",
    remedy="Convert the model with a batch of 1, and run it once for each item",
    is_blocker=True,
)


LSTM_UNITS = Fault(
    "lstm_units",
    summary="the basic LSTM is wrong unless 4 divides its units",
    remedy="Write the cell out with elementwise operators",
    engines=ON_GL + ON_CL,
)


UNPOOLING_SIZE = Fault(
    "unpooling_size",
    summary="MaxUnpooling2D makes a map of another size, or shifts it",
    remedy="Use VALID padding, and a stride that equals the window",
)


ARGMAX_INDICES = Fault(
    "argmax_indices",
    summary="the indices of MaxPoolingWithArgmax2D read as zeros in an output",
    remedy="Hand the indices only to MaxUnpooling2D, and do not make them an output",
)


LANDMARKS_ROTATION = Fault(
    "landmarks_rotation",
    summary="Landmarks2TransformMatrix does not rotate when two landmarks are level",
    remedy="Choose rotation landmarks that never share a coordinate exactly",
)


COMPOSITE_CRASH = Fault(
    "composite_crash",
    summary="a composite that it has a kernel for, such as odml.rms_norm, crashes it on WebGPU",
    remedy="Put the composite's decomposition in its place",
    engines=ON_DRIFT,
)
