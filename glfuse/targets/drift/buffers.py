"""No pass of ML Drift counts the buffers of a kernel, so WebGPU is the first to object."""

from itertools import accumulate

from glfuse.faults.fusion import TOO_MANY_BUFFERS
from glfuse.ir.fault import Effect, Hazard
from glfuse.ir.passes import Compilation
from glfuse.targets.drift.kernels import kernel_of

_MOST_BUFFERS = 16


def count_buffers(state: Compilation) -> None:
    for shader in state.graph:
        parts = kernel_of(shader).parts
        counts = list(accumulate(part.buffers for part in parts))
        if counts[-1] <= _MOST_BUFFERS:
            continue
        fitting = sum(count <= _MOST_BUFFERS for count in counts)
        message = (
            f"the kernel from {shader.origins[0]} to {shader.last_origin} needs {counts[-1]} "
            f"buffers of constants, and WebGPU allows {_MOST_BUFFERS}"
        )
        hazard = Hazard(
            TOO_MANY_BUFFERS,
            parts[fitting].node.origins[0],
            shader.output,
            message,
            Effect.FAILED,
            parts[fitting].switch,
            sites=(parts[fitting - 1].node.last_origin,),
            excess=counts[-1] - _MOST_BUFFERS,
        )
        state.trace.record(hazard, shader)
