"""What lies in the lanes past a tensor's last channel can reach real channels."""

from glfuse.ir.fault import ON_ALL, Detection, Fault

SPARE_LANES = Fault(
    "spare_lanes",
    summary="a value in the lanes past the last channel reaches real channels",
    remedy="Clear the spare lanes before they are read, with a TILE of ones",
    detection=Detection.RUN,
    engines=ON_ALL,
)
