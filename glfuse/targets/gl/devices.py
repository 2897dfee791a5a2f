"""The emulated devices: what the delegate chooses on each, and the limits that bind it there."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # `--help` lists the devices, and must not wait for NumPy
    from glfuse.ir.layout import Size3

# (least workload depth, workgroup): the first row that fits is taken.
WorkgroupTable = tuple[tuple[int, "Size3"], ...]


def workgroup_from(table: WorkgroupTable, workload: "Size3") -> "Size3":
    return next(workgroup for depth, workgroup in table if workload[2] >= depth)


@dataclass(frozen=True)
class Device:
    name: str
    default_workgroups: WorkgroupTable = (
        (64, (4, 4, 64)),
        (32, (8, 4, 32)),
        (16, (8, 8, 16)),
        (8, (16, 8, 8)),
        (4, (16, 16, 4)),
        (2, (32, 16, 2)),
        (0, (32, 32, 1)),
    )
    pointwise_workgroups: WorkgroupTable = (
        (8, (8, 4, 8)),
        (4, (16, 4, 4)),
        (2, (16, 8, 2)),
        (0, (16, 16, 1)),
    )
    pointwise_pixels_fp32: int = 4  # the most that one invocation computes
    pointwise_pixels_fp16: int = 4
    heavy_convolutions: bool = False  # large convolutions get a workgroup of their own
    uses_textures: bool = False
    max_buffers: int = 16
    max_images: int = 32

    def default_workgroup(self, workload: "Size3") -> "Size3":
        return workgroup_from(self.default_workgroups, workload)


DEVICES = {
    device.name: device
    for device in (
        Device("generic"),
        Device("amd", pointwise_pixels_fp32=1, pointwise_pixels_fp16=1),
        Device(
            "mali",
            default_workgroups=(
                (32, (2, 2, 32)),
                (16, (4, 2, 16)),
                (8, (4, 4, 8)),
                (4, (8, 4, 4)),
                (2, (8, 8, 2)),
                (0, (16, 8, 1)),
            ),
            pointwise_pixels_fp32=2,
        ),
        Device(
            "adreno630",
            pointwise_workgroups=(
                (64, (2, 8, 16)),
                (32, (4, 4, 16)),
                (8, (4, 4, 8)),
                (4, (4, 8, 4)),
                (2, (8, 8, 2)),
                (0, (16, 16, 1)),
            ),
            heavy_convolutions=True,
            uses_textures=True,
        ),
    )
}
