"""Names the cause of one dispatch's own error, and only if undoing it removes that error."""

from bisect import bisect_left
from collections.abc import Collection, Iterator

from glfuse.checking.isolation import Isolated, isolate
from glfuse.checking.run import Run
from glfuse.faults.lanes import SPARE_LANES
from glfuse.faults.precision import UNDEFINED_NAN
from glfuse.faults.unexplained import MISMATCH
from glfuse.ir import ops
from glfuse.ir.fault import Effect, Hazard
from glfuse.ir.graph import Node
from glfuse.ir.kernel import Shader
from glfuse.ir.plan import Plan
from glfuse.ir.tensor import Tensor
from glfuse.reference.compare import TOLERANCES, largest_magnitude

_COARSEST_STEP = 1 / 32  # a tensor that uses fewer of its steps must not excuse every error
_MOST_LINES = 12


def is_erring(run: Run, result: Isolated, error: float) -> bool:
    """Whether one of a dispatch's errors is more than rounding."""
    bound = min(TOLERANCES["fp32"], run.expectation.least_tolerance) / 10
    shader = result.shader
    return error > bound and error > bound + len(shader.origins) * _largest_step(run, shader)


def _largest_step(run: Run, shader: Shader) -> float:
    """How far a tie within a dispatch moves a quantized tensor, as a share of its range."""
    expectation, largest = run.expectation, 0.0
    nodes = (node for node in expectation.graph if node.origins[0] in shader.origins)
    for tensor in (tensor for node in nodes for tensor in node.inputs):
        if expectation.rounds and tensor.quantization and tensor in expectation.values:
            step = tensor.quantization.scale
            largest = max(largest, step / max(largest_magnitude(expectation.values[tensor]), step))
    return min(largest, _COARSEST_STEP)


def is_undefined(run: Run, result: Isolated) -> bool:
    """Whether a dispatch errs only in what it makes of a NaN."""
    return not result.spare_values and not is_erring(run, result, result.residual)


def harmless_causes_of(run: Run, result: Isolated) -> list[Hazard]:
    """What is worth a warning even if no output suffers."""
    shader, causes = result.shader, list(_spare_lanes(run.plan, result))
    is_cured = not is_erring(run, result, result.residual)
    if is_cured and is_erring(run, result, result.error_with_clean_lanes):
        message = f"{shader} meets a NaN, and GLSL does not say what becomes of that"
        causes.append(Hazard(UNDEFINED_NAN, shader.origins[0], shader.output, message))
    return causes


def causes_of(run: Run, result: Isolated) -> list[Hazard]:
    """Spare lanes and known hazards, if undoing all of them cures it; else a `mismatch`."""
    shader, lanes = result.shader, list(_spare_lanes(run.plan, result))
    if not is_erring(run, result, result.residual):
        return lanes
    undoable = (Effect.WRONG_NUMBERS, Effect.BROKEN_MEMORY)
    known = (*run.plan.trace.hazards, *run.plan.trace.rare_hazards)
    hazards = [hazard for hazard in known if hazard.effect in undoable]
    undone = {hazard.undoing_switch for hazard in hazards}
    read = {run.stepper.counterpart(tensor) for tensor in shader.inputs}
    near = [h for h in hazards if h.origin in shader.origins or h.tensor in read]
    if near and not _wrong_without(run, shader, undone):
        needed = [h for h in near if _wrong_without(run, shader, undone - {h.undoing_switch})]
        if needed:
            return lanes + needed
    return [_mismatch(run, shader, undone)]


def _wrong_without(run: Run, shader: Shader, switches: Collection[str]) -> Shader | None:
    """Plan anew; the first dispatch for the operators of `shader` that errs on clean inputs."""
    with run.inspector.excerpt(run.switches.union(switches), set(shader.origins)) as stepper:
        isolated = isolate(stepper, run.expectation)
    if not isolated:
        return shader  # nothing could be run, so nothing was shown to be right
    return next((r.shader for r in isolated if is_erring(run, r, r.residual)), None)


def _mismatch(run: Run, shader: Shader, undone: set[str]) -> Hazard:
    """Names the kernel, or else the decision, that makes a dispatch wrong."""
    decisions = run.plan.trace.decisions
    # Whole passes go off here, since a later pass may take the chance that an earlier one leaves.
    if kernel := _wrong_without(run, shader, undone | run.inspector.FUSION):
        message = f"the kernel of {kernel} is wrong by itself, with no fusion"
        return Hazard(MISMATCH, kernel.origins[0], kernel.output, message)
    origins = set(shader.origins)
    suspects = [d for d in decisions[::-1] if d.applied and origins.issuperset(d.nodes[0].origins)]

    def is_right_without(count: int) -> bool:
        return not _wrong_without(run, shader, undone | {d.switch for d in suspects[:count]})

    count = bisect_left(range(len(suspects) + 1), True, key=is_right_without)
    if not 0 < count <= len(suspects):
        message = f"{shader} is wrong on the right inputs, and no one decision is to blame"
        return Hazard(MISMATCH, shader.origins[0], shader.output, message)
    culprit = suspects[count - 1]
    message = f"{shader} is right until {culprit.pass_name} decides that {culprit.message}"
    origin = culprit.nodes[-1].origins[0]
    return Hazard(MISMATCH, origin, shader.output, message, switch=culprit.switch)


def _spare_lanes(plan: Plan, result: Isolated) -> Iterator[Hazard]:
    for tensor, value in result.spare_values.items():
        writer = plan.graph.producer(tensor)
        source = plan.graph[writer].last_origin if writer is not None else "the caller"
        reader = _lane_reader(plan, result.shader, tensor)
        message = (
            f"{source} leaves {value:g} in the spare lanes after the {tensor.layout.channels} "
            f"channels of {tensor.name!r}, and {reader} lets that into real channels"
        )
        yield Hazard(SPARE_LANES, reader.origins[0], reader.output, message, spare_value=value)


def _lane_reader(plan: Plan, shader: Shader, tensor: Tensor) -> Node:
    """The node within a dispatch that reads a tensor, other than element by element."""
    readers = (
        node
        for node in plan.trace.stage_before("kernels").nodes
        if isinstance(node, ops.Operator)
        and tensor in node.inputs
        and node.origins[0] in shader.origins
        if not isinstance(node.op, ops.Elementwise | ops.WithConstant)
    )
    return next(readers, shader)


def lines_of(shader: Shader, hazard: Hazard) -> tuple[str, ...]:
    """The lines of a shader that a hazard is about."""
    origins = shader.origins if hazard.switch else [hazard.origin]
    code = shader.kernel.functions + shader.kernel.source
    lines = [line.text.strip() for line in code if line.origin in origins]
    return (*lines[:_MOST_LINES], *(["..."] if lines[_MOST_LINES:] else []))
