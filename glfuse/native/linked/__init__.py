"""Gives GLSL to a plan whose kernels only describe themselves, so that it runs as it is linked.

The arithmetic is that of glfuse's own kernels. The plan decides what is stored, where it is rounded
to half floats, and which faults strike.
"""

from dataclasses import replace

from glfuse.glsl.dispatches import dispatch_of, shader_of
from glfuse.ir import ops, xla
from glfuse.ir.graph import Graph
from glfuse.ir.kernel import Shader
from glfuse.ir.ops import Operator
from glfuse.ir.options import KEEP_FP32, PlanOptions
from glfuse.ir.plan import Plan
from glfuse.ir.tensor import FLOAT32, Tensor
from glfuse.ir.trace import Trace
from glfuse.native.fusion.assembly import assemble
from glfuse.native.fusion.grouping import form_groups
from glfuse.native.kernels import placeholder_kernel, portable_kernel
from glfuse.native.linked import halves
from glfuse.native.linked.operations import written_out
from glfuse.native.lowering.operators import lower
from glfuse.native.targets import unfused_target
from glfuse.targets.gl.devices import DEVICES


def with_glsl(plan: Plan, options: PlanOptions) -> Plan:
    """A kernel may become several dispatches. They are the same ones in every precision."""
    target, trace = unfused_target(), plan.trace
    operations, results = written_out(plan)
    shaders: dict[Shader, Shader] = {}  # each in fp32, and as it is run
    operands = {tensor for node in operations for tensor in node.inputs}
    weights: set[Tensor] = set()
    for node in lower(operations, trace):
        shader = in_halves = _shader(node)
        if options.fp16 and shader.kernel.runs and trace.allows(KEEP_FP32, node):
            in_halves = halves.shader_in_halves(node, target.tile, results, operands, options)
            weights.update(in_halves.kernel.objects.values(), halves.constants_of(in_halves))
        shaders[shader] = in_halves
    stored = {tensor for kernel in plan.graph for tensor in (*kernel.inputs, *kernel.outputs)}
    groups = form_groups(operations.with_nodes(shaders), Trace(), target.costs, stored.__contains__)
    assembled = (assemble(group.with_members(shaders), target.costs) for group in groups)
    graph = operations.with_nodes(_labelled(shader, plan.graph) for shader in assembled)
    workgroup = DEVICES["generic"].default_workgroup
    dispatches = tuple(dispatch_of(shader, workgroup) for shader in graph if shader.kernel.runs)
    rounded = {t for t in _rounded(graph, stored, trace) if options.fp16} | weights
    floats = frozenset(tensor for tensor in rounded if tensor.value_dtype == FLOAT32)
    return replace(plan, graph=graph, dispatches=dispatches, halves=floats, has_glsl=True)


def _shader(node: Operator) -> Shader:
    if isinstance(node.op, ops.Unrunnable | xla.Control):
        return shader_of(node, replace(placeholder_kernel(node), runs=False))
    return shader_of(node, portable_kernel(node, unfused_target().tile))


def _labelled(shader: Shader, kernels: Graph[Shader]) -> Shader:
    """After the kernel whose result it writes."""
    key = kernels.producer(shader.output) if shader.output in kernels.dag else None
    if key is None:
        return shader
    kernel = replace(shader.kernel, linked=kernels[key].kernel.linked)
    return replace(shader, label=kernels[key].label, kernel=kernel)


def _rounded(graph: Graph[Shader], stored: set[Tensor], trace: Trace) -> set[Tensor]:
    """An input is converted on its way in. Sums within one operation stay floats."""
    halved = [shader for shader in graph if trace.allows(KEEP_FP32, shader)]
    written = {tensor for shader in halved for tensor in shader.outputs if tensor in stored}
    readers = {t: [graph[key] for key in graph.consumers(t)] for t in graph.inputs}
    inputs = {t for t, nodes in readers.items() if all(trace.allows(KEEP_FP32, n) for n in nodes)}
    return {tensor for tensor in written | inputs if not graph.is_output(tensor)}
