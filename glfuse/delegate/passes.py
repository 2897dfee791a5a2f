"""The `delegate` mode: the real delegate's passes, in its order."""

from dataclasses import replace

from glfuse.delegate.devices import DEVICES, Device
from glfuse.delegate.fusion.auto_input import fuse_auto_input
from glfuse.delegate.fusion.pairs import fuse_in_place, fuse_inline
from glfuse.delegate.kernels import KernelContext, NoKernel, delegate_kernel
from glfuse.delegate.parsing import delegate_graph
from glfuse.glsl.dispatches import dispatch_of, shader_of, stored_as_halves
from glfuse.ir.graph import Graph
from glfuse.ir.kernel import Kernel, Shader, Structure
from glfuse.ir.model import Model
from glfuse.ir.ops import Operator
from glfuse.ir.options import KEEP_FP32, PlanOptions
from glfuse.ir.plan import Plan
from glfuse.ir.trace import Trace

# Holds the place of a node that has no kernel, so that the rest can still be planned.
_MISSING = Kernel((), Structure.ONLY_DEFINITIONS, Structure.ONLY_DEFINITIONS, runs=False)


def plan_delegate(model: Model | Graph[Shader], options: PlanOptions) -> Plan:
    trace = Trace(options.switched_off)
    if isinstance(model, Graph):
        return _fused_plan(model.with_nodes(model), options, trace)
    delegated = delegate_graph(model, trace)
    graph = delegated.graph
    shaders = (shader_of(node, _kernel(node, graph, options, trace)) for node in graph)
    return replace(
        _fused_plan(graph.with_nodes(shaders), options, trace),
        uniforms=not options.fp16,
        inputs=model.graph.inputs,
        outputs=model.graph.outputs,
        counterparts=delegated.counterparts,
        on_cpu=delegated.on_cpu,
    )


def _fused_plan(graph: Graph[Shader], options: PlanOptions, trace: Trace) -> Plan:
    device = DEVICES[options.device]
    trace.finish_stage("kernels", graph)
    passes = {"inline": fuse_inline, "in_place": fuse_in_place, "auto_input": fuse_auto_input}
    for name, fuse in passes.items():
        fuse(graph, trace)
        trace.finish_stage(name, graph)
    for shader in graph:
        _count_buffers(shader, graph, device, trace)
    return Plan(
        graph,
        tuple(dispatch_of(shader, device) for shader in graph if shader.kernel.runs),
        graph.inputs,
        graph.outputs,
        trace,
        stored_as_halves(graph, options, trace),
        device.uses_textures,
    )


def _kernel(node: Operator, graph: Graph[Operator], options: PlanOptions, trace: Trace) -> Kernel:
    rounds = options.fp16 and trace.allows(KEEP_FP32, node)
    context = KernelContext(DEVICES[options.device], options.fp16, rounds, graph, trace)
    try:
        return delegate_kernel(node, context)
    except NoKernel as failure:
        outcome = "fails" if failure.code == "unsupported" else "aborts the process"
        message = f"the delegate {outcome} on {node.origins[0]}: {failure}"
        trace.fault(failure.code, node, message, fatal=True)
        return _MISSING


def _count_buffers(shader: Shader, graph: Graph[Shader], device: Device, trace: Trace) -> None:
    """No pass counts buffers, so the driver is the first to object."""
    buffers = list(shader.bindings.values())
    images = []
    if device.uses_textures:
        images = [t for t in buffers if t.data is not None or not graph.is_edge(t)]
    counts = (
        (len(buffers) - len(images), "storage buffers", device.max_buffers),
        (len(images), "images", device.max_images),
    )
    for count, what, limit in counts:
        if count > limit and shader.kernel.runs:
            message = f"the shader of {shader} needs {count} {what}, and the device has {limit}"
            trace.fault("too_many_buffers", shader, message, fatal=True)
