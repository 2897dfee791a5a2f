"""The `none` and `tuned` modes: the same kernels and the same fusion, with different reach.

HLO takes this way in `delegate` mode too, and only its fusion passes are the delegate's.
"""

from dataclasses import replace

from glfuse.delegate.devices import DEVICES
from glfuse.glsl.dispatches import dispatch_of, shader_of, stored_as_halves
from glfuse.ir import xla
from glfuse.ir.code import Line, Template
from glfuse.ir.graph import Graph
from glfuse.ir.kernel import Kernel, Shader, Structure, input_name
from glfuse.ir.model import Model
from glfuse.ir.ops import Operator
from glfuse.ir.options import PlanOptions
from glfuse.ir.plan import Control, Dispatch, Plan
from glfuse.ir.tensor import Tensor
from glfuse.ir.trace import Trace
from glfuse.native.delegate_fusion import fuse_like_the_delegate, without_literals
from glfuse.native.fusion import fuse_tuned
from glfuse.native.kernels import portable_kernel
from glfuse.native.lowering.operators import lower
from glfuse.native.rewrites import layers as tuned
from glfuse.native.rewrites.rng import decompose_rng
from glfuse.native.rewrites.topk import rewrite_top_k
from glfuse.native.targets import Target
from glfuse.runtime.llvmpipe.relay_planning import form_relays

Controls = dict[Tensor, Control]  # by their node's first output


def plan_portable(model: Model | Graph[Shader], options: PlanOptions, target: Target) -> Plan:
    trace = Trace(options.switched_off)
    if isinstance(model, Graph):
        return _fused_plan(model, {}, options, target.without_relays(), trace)
    # HLO's loops are steered by its data, so a relay could not count on their length.
    target = target if model.is_tflite else target.without_relays()
    return _plan_operators(model.graph, options, target, trace)


def _plan_operators(
    graph: Graph[Operator], options: PlanOptions, target: Target, trace: Trace
) -> Plan:
    (graph, target), controls = _simplified(graph, options, target, trace), {}
    for node in graph:
        if isinstance(op := node.op, xla.Control):
            # A region's decisions join the model's; its stages stay its own.
            plans = (
                _plan_operators(r, options, target, replace(trace, stages=[])) for r in op.regions
            )
            controls[node.output] = Control(op, tuple(plans))
    shaders = graph.with_nodes(_shader(node, options, target) for node in graph)
    return _fused_plan(shaders, controls, options, target, trace)


def _simplified(
    graph: Graph[Operator], options: PlanOptions, target: Target, trace: Trace
) -> tuple[Graph[Operator], Target]:
    graph = graph.with_nodes(graph)
    trace.finish_stage("import", graph)
    graph = decompose_rng(graph, trace)
    if options.fusion != "none":
        graph = rewrite_top_k(graph, trace, options.topk_pays)
        tuned.drop_unused(graph, trace)
        tuned.fold_pads(graph, trace)
        tuned.convolve_before_resizing(graph, trace)
    graph = lower(graph)
    if options.fusion != "none":
        tuned.drop_unused(graph, trace)  # a part of an operator, such as a sort's unread result
    if options.fusion == "tuned":
        target = target.for_model(graph)
        tuned.join_separable(graph, trace, target.separable_refusal)
    trace.finish_stage("simplify", graph)
    return graph, target


def _shader(node: Operator, options: PlanOptions, target: Target) -> Shader:
    if isinstance(node.op, xla.Control):
        # Never compiled: it tells the fusion passes that every operand must be stored.
        reads = (Template(input_name(i), ("0", "0", "0")) for i in range(len(node.inputs)))
        own = Structure.ONLY_DEFINITIONS
        return shader_of(node, Kernel(tuple(Line(f"{r};") for r in reads), own, own, (1, 1, 1)))
    if options.fusion == "delegate" and (shader := without_literals(node)):
        return shader
    return shader_of(node, portable_kernel(node, target.tile))


def _fused_plan(
    graph: Graph[Shader], controls: Controls, options: PlanOptions, target: Target, trace: Trace
) -> Plan:
    trace.finish_stage("kernels", graph)
    if options.fusion == "delegate":
        graph = fuse_like_the_delegate(graph, trace)
    else:
        graph = fuse_tuned(graph, trace, target.costs, within_operators=options.fusion == "none")
        trace.finish_stage("fusion", graph)
    dispatches = tuple(
        Dispatch(shader, (1, 1, 1), control=controls[shader.output])
        if shader.output in controls
        else dispatch_of(shader, DEVICES["generic"])
        for shader in graph
    )
    copied = {t for d in dispatches if d.control for t in d.shader.bindings.values()}
    halves = stored_as_halves(graph, options, trace) - copied
    plan = Plan(graph, dispatches, graph.inputs, graph.outputs, trace, halves)
    relays = form_relays(plan, target.crew, target.costs.relay_lines) if target.crew else ()
    return replace(plan, access=target.costs.access, relays=relays)
