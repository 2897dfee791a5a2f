"""What lies in the lanes past a tensor's last channel can reach real channels."""

from glfuse.ir.fault import ON_ALL, ON_CL, Detection, Fault

SPARE_LANES = Fault(
    "spare_lanes",
    summary="a value in the lanes past the last channel reaches real channels",
    remedy="Clear the spare lanes before they are read, with a TILE of ones",
    detection=Detection.RUN,
    engines=ON_ALL,
)


SOFTMAX_SPARE_LANES = Fault(
    "softmax_spare_lanes",
    summary="SOFTMAX of a few rows gives NaN if a spare lane lies far above a row's logits",
    remedy="Subtract each row's maximum first, and take the MINIMUM of that and 0",
    detection=Detection.RUN,
    engines=ON_CL,
    is_rare=True,
)
