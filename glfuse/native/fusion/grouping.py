"""Decides which nodes share a shader, in one walk from the last node to the first.

A group stores one tensor. Its *tail* is the nodes that are evaluated once, at that tensor's own
place. Its *root*, if it has one, is a kernel that chooses its places itself, such as a tiled
convolution: the tail then runs as its epilogue. Its *recomputed* nodes are functions, called
wherever their result is read. By the time a node is reached, all its readers have their groups.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from glfuse.ir.graph import Graph
from glfuse.ir.kernel import MAX_ITERATIONS, Shader
from glfuse.ir.tensor import Tensor
from glfuse.ir.trace import Refusal, Trace
from glfuse.native.costs import Costs, Profile, invocations, profile_of

MAX_INPUTS = 16  # the texture units that OpenGL 4.3 promises
MAX_LINES = 1500  # besides the root's, after inlining; more take too long to compile


@dataclass(eq=False)
class Group:
    """Its lists run from the last node to the first."""

    tail: list[Shader] = field(default_factory=list)
    root: Shader | None = None
    recomputed: list[Shader] = field(default_factory=list)
    bound: set[Tensor] = field(default_factory=set)
    tail_copies: int = 1  # one for each place where the root stores
    tail_lines: int = 0
    other_lines: int = 0
    iterations: float = 0  # in all invocations together

    @property
    def last(self) -> Shader:
        return self.tail[0] if self.tail or self.root is None else self.root

    @property
    def lines(self) -> int:
        return self.tail_lines * self.tail_copies + self.other_lines

    def with_members(self, variants: Mapping[Shader, Shader]) -> "Group":
        tail, recomputed = ([variants[x] for x in part] for part in (self.tail, self.recomputed))
        root = self.root and variants[self.root]
        return replace(self, tail=tail, root=root, recomputed=recomputed)


class Use(NamedTuple):
    """How one node of one group reads a tensor."""

    group: Group
    reader: Shader
    fetches: float  # in the whole dispatch
    copies: int  # of the reading code, after inlining
    in_tail: bool  # the reading code is part of the tail, so the root multiplies its copies
    pointwise: bool  # read by the tail at its own place
    is_open: bool


def form_groups(
    graph: Graph[Shader], trace: Trace, costs: Costs, is_stored: Callable[[Tensor], bool]
) -> list[Group]:
    groups: list[Group] = []
    uses: dict[Tensor, list[Use]] = defaultdict(list)
    profiles = {node: profile_of(node) for node in graph}
    anchors = _anchors(graph, profiles)
    for node, profile in reversed(profiles.items()):
        readers = uses.pop(node.output, [])
        placed = None
        if readers and not is_stored(node.output):
            placed = _join(graph, node, profile, readers, anchors.get(node.output), trace, costs)
        if placed is None:
            groups.append(Group())
            placed = [_enter(groups[-1], node, profile, costs)]
        for use in placed:
            for tensor, places in profile.reads.items():
                uses[tensor].append(
                    use._replace(
                        fetches=use.fetches * places * profile.loop,
                        copies=use.copies * places,
                        pointwise=use.pointwise and tensor in profile.pointwise,
                    )
                )
    return groups[::-1]


def _anchors(graph: Graph[Shader], profiles: dict[Shader, Profile]) -> dict[Tensor, Shader]:
    """For each tensor that an epilogue could produce, the heavy node whose epilogue that is."""
    anchors: dict[Tensor, Shader] = {}
    for node, profile in profiles.items():
        fed = (t for t in node.inputs if t in profile.pointwise and t in anchors)
        if profile.is_open and not profile.is_function:
            anchors[node.output] = node
        elif private := [t for t in fed if graph.consumer_count(t) == 1 and not graph.is_output(t)]:
            anchors[node.output] = anchors[private[0]]
    return anchors


def _join(
    graph: Graph[Shader],
    node: Shader,
    profile: Profile,
    uses: list[Use],
    anchor: Shader | None,
    trace: Trace,
    costs: Costs,
) -> list[Use] | None:
    """Put a node into its readers' groups, if that is possible and pays; its evaluations there."""
    group, reader = uses[0].group, uses[-1].reader
    refusal = _must_be_stored(graph, node, profile, uses)
    if all(use.pointwise and use.group is group for use in uses):
        refusal = refusal or _tail_refusal(group, node, profile, costs)
        verdict = refusal or f"{reader} takes the result of {node} before it is stored"
        applied = trace.decide("epilogue", verdict, node, reader)
        return [_enter(group, node, profile, costs)] if applied else None
    if anchor and anchor is not node:
        message = f"{node} is stored at no cost, as the epilogue of {anchor}"
        refusal = refusal or Refusal("stored_by_producer", message)
    refusal = refusal or _recompute_refusal(graph, node, profile, uses, costs)
    verdict = refusal or f"{node} is cheap enough to be computed wherever it is read"
    if not trace.decide("recompute", verdict, node, reader):
        return None
    evaluations = _evaluations(node, uses)
    for use in evaluations:
        if node not in use.group.recomputed[-1:]:
            use.group.recomputed.append(node)
        _account(use, profile)
    return evaluations


def _enter(group: Group, node: Shader, profile: Profile, costs: Costs) -> Use:
    """Add a node to a group's tail, or make it the root."""
    if profile.is_function:
        group.tail.append(node)
    else:
        group.root, group.tail_copies = node, profile.writes
    is_function = profile.is_function
    use = Use(group, node, invocations(node, costs), 1, is_function, is_function, profile.is_open)
    _account(use, profile)
    return use


def _evaluations(node: Shader, uses: list[Use]) -> list[Use]:
    """The uses, summed for each part of each group, as evaluations of `node`."""
    summed: dict[tuple[Group, bool], Use] = {}
    for use in uses:
        blank = use._replace(reader=node, fetches=0, copies=0, pointwise=False)
        total = summed.get((use.group, use.in_tail), blank)
        summed[use.group, use.in_tail] = total._replace(
            fetches=total.fetches + use.fetches, copies=total.copies + use.copies
        )
    return list(summed.values())


def _account(use: Use, profile: Profile) -> None:
    group, node = use.group, use.reader
    group.bound = _bound_with(group, node, profile)
    group.iterations += use.fetches * node.kernel.iterations
    if use.in_tail:
        group.tail_lines += use.copies * profile.lines
    elif node is not group.root:
        group.other_lines += use.copies * profile.lines


def _bound_with(group: Group, node: Shader, profile: Profile) -> set[Tensor]:
    return group.bound - {node.output} | {*profile.reads, *node.kernel.objects.values()}


def _must_be_stored(
    graph: Graph[Shader], node: Shader, profile: Profile, uses: list[Use]
) -> Refusal | None:
    if graph.is_output(node.output):
        return Refusal("model_output", f"{node.output.name!r} is a model output, so it is stored")
    closed = [use.reader for use in uses if not use.is_open] if profile.is_open else [node]
    if closed:
        return Refusal("opaque_kernel", f"the kernel of {closed[0]} must run as it is written")
    return None


def _tail_refusal(group: Group, node: Shader, profile: Profile, costs: Costs) -> Refusal | None:
    if profile.is_function:
        lines = group.lines + profile.lines * group.tail_copies
        threads = invocations(group.root or group.last, costs)
    elif group.root:
        return Refusal("two_roots", f"{node} and {group.root} each choose their own workload")
    else:
        lines, threads = group.lines * profile.writes, invocations(node, costs)
    iterations = group.iterations + invocations(node, costs) * node.kernel.iterations
    return _limit_refusal(group, node, profile, lines, iterations / threads)


def _recompute_refusal(
    graph: Graph[Shader], node: Shader, profile: Profile, uses: list[Use], costs: Costs
) -> Refusal | None:
    if not profile.is_function:
        if graph.consumer_count(node.output) > 1:
            others = graph.describe_other_readers(node.output, uses[-1].reader)
            return Refusal("multiple_consumers", others)
        message = f"{node} computes whole tiles, and {uses[-1].reader} reads other places"
        return Refusal("tiled_producer", message)
    if not node.kernel.portable:
        return Refusal("opaque_kernel", f"the kernel of {node} must run as it is written")
    each, fetches = profile.cost(costs), sum(use.fetches for use in uses)
    stored = invocations(node, costs) * (each + costs.store) + fetches + costs.dispatch
    if fetches * each > stored:
        message = (
            f"recomputing {node} would cost {fetches * each:,.0f} fetches, storing it {stored:,.0f}"
        )
        return Refusal("too_costly", message)
    added: dict[Group, tuple[int, float]] = {}
    for use in uses:
        copies, calls = added.get(use.group, (0, 0))
        copies += use.copies * (use.group.tail_copies if use.in_tail else 1)
        added[use.group] = copies, calls + use.fetches
    for group, (copies, calls) in added.items():
        iterations = group.iterations + calls * node.kernel.iterations
        lines, threads = (
            group.lines + copies * profile.lines,
            invocations(group.root or group.last, costs),
        )
        if refusal := _limit_refusal(group, node, profile, lines, iterations / threads):
            return refusal
    return None


def _limit_refusal(
    group: Group, node: Shader, profile: Profile, lines: int, iterations: float
) -> Refusal | None:
    needs = (
        ("buffer_limit", "input buffers", len(_bound_with(group, node, profile)), MAX_INPUTS),
        ("code_size", "lines after inlining", lines, MAX_LINES),
        ("loop_limit", "loop iterations", round(iterations), MAX_ITERATIONS),
    )
    for reason, what, needed, limit in needs:
        if needed > limit:
            message = f"with {node}, the shader of {group.last} would have {needed:,} {what}"
            return Refusal(reason, f"{message}; the limit is {limit:,}")
    return None
