"""No pass of the delegate counts a shader's buffers, so the driver is the first to object."""

from glfuse.delegate.devices import DEVICES
from glfuse.faults.fusion import TOO_MANY_BUFFERS
from glfuse.ir.fault import Effect, Hazard
from glfuse.ir.passes import Compilation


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
        state.trace.hazards += (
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
