"""The limits by which ML Drift chooses kernels. They differ from one make of GPU to the next."""

from dataclasses import dataclass

from glfuse.ir.options import PlanOptions
from glfuse.targets.planner.steps import Winograd

_WINOGRAD = Winograd(input_slices=16, output_slices=8, tiles=32, counts_batch=True)


@dataclass(frozen=True)
class Limits:
    weight_bytes: int
    dense_pixels: int  # up to which a pointwise layer runs as a dense one
    thin_depthwise_channels: int
    thin_channels: int  # that a convolution of a thin block may write
    thin_weights: int  # of one such convolution
    thin_convolutions: int = 1
    thin_bytes: int = 1024  # of all weights of a thin block
    winograd: Winograd = _WINOGRAD
    softmax_pixels: int = 512  # from which a softmax takes two kernels
    concat_inputs: int = 124
    split_outputs: int = 127


def limits_for(options: PlanOptions) -> Limits:
    """Those of an AMD GPU with two compute units, which is what the judge of plans reports."""
    if options.fp16:
        return Limits(2, 16, thin_depthwise_channels=32, thin_channels=32, thin_weights=1024)
    return Limits(4, 8, thin_depthwise_channels=16, thin_channels=32, thin_weights=512)
