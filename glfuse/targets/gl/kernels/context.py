"""What a delegate kernel depends on besides its node, and how it refuses one."""

from dataclasses import dataclass

from glfuse.faults.unsupported import UNSUPPORTED
from glfuse.glsl.kernels.precision import Rounding, rounded_to_half, unrounded
from glfuse.ir.fault import Fault
from glfuse.ir.graph import Graph
from glfuse.ir.ops import Operator
from glfuse.ir.trace import Trace
from glfuse.targets.gl.devices import Device


class NoKernel(Exception):
    """The real delegate fails on this node, and with it on the whole model."""

    def __init__(self, reason: str, fault: Fault = UNSUPPORTED) -> None:
        super().__init__(reason)
        self.fault = fault


@dataclass(frozen=True)
class KernelContext:
    device: Device
    fp16: bool  # decides the choice of kernel
    rounds: bool  # whether this node's arithmetic is in fp16; one can be kept in fp32
    graph: Graph[Operator]
    trace: Trace

    @property
    def half(self) -> Rounding:
        return rounded_to_half if self.rounds else unrounded
