"""No pass of the delegate counts a shader's buffers, so the driver is the first to object."""

from glfuse.faults.fusion import TOO_MANY_BUFFERS
from glfuse.ir.fault import Effect, Hazard
from glfuse.ir.kernel import Shader
from glfuse.ir.passes import Compilation
from glfuse.ir.trace import Trace
from glfuse.targets.gl.devices import DEVICES


def count_buffers(state: Compilation) -> None:
    graph, device = state.graph, DEVICES[state.options.device]
    for shader in (shader for shader in graph if shader.kernel.runs):
        buffers = list(shader.bindings.values())
        images = []
        if device.uses_textures:
            images = [t for t in buffers if t.data is not None or not graph.is_edge(t)]
        counts = (
            (len(buffers) - len(images), "storage buffers", device.max_buffers),
            (len(images), "images", device.max_images),
        )
        hazards = tuple(
            Hazard(
                TOO_MANY_BUFFERS,
                shader.origins[0],
                shader.output,
                f"the shader of {shader} needs {count} {what}, and the device has {limit}",
                Effect.NO_START,
                sites=shader.origins,
                excess=count - limit,
            )
            for count, what, limit in counts
            if count > limit
        )
        if hazards:
            state.trace.hazards += hazards
            _blame_last_merge(state.trace, shader, hazards)


def _blame_last_merge(trace: Trace, shader: Shader, hazards: tuple[Hazard, ...]) -> None:
    for number in reversed(range(trace.stage_before("inline").decisions, len(trace.decisions))):
        decision = trace.decisions[number]
        if decision.applied and decision.nodes[-1].output is shader.output:
            trace.amend(number, hazards=decision.hazards + hazards)
            return
