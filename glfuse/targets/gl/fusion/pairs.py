"""The delegate's inline and in-place passes: an elementwise B moves into the A that feeds it."""

from dataclasses import replace
from functools import partial

from glfuse.base.text import counted
from glfuse.faults.fusion import INPLACE_REDECLARATION
from glfuse.glsl.merging import Resources
from glfuse.ir.code import (
    MARKER,
    Code,
    Line,
    Template,
    braced,
    edited,
    expand,
    redeclared,
    rename_identifiers,
    templates,
)
from glfuse.ir.fault import Effect
from glfuse.ir.graph import Graph, joined_origins
from glfuse.ir.kernel import Shader, Structure, value_name
from glfuse.ir.trace import Refusal, Trace, format_size
from glfuse.targets.gl.outputs import note_removal
from glfuse.targets.gl.walk import walk_pairs


def fuse_inline(graph: Graph[Shader], trace: Trace) -> None:
    """B's code follows A's."""
    chains: dict[int, list[Shader]] = {}  # merged once at the end, which keeps long chains linear

    def rewrite(first: int, second: int) -> bool:
        a, b = graph[first], graph[second]
        members = chains.get(first, [a]), chains.get(second, [b])
        verdict = _consumer_refusal(a, b) or auto_output_refusal(a)
        verdict_or_rewrite = verdict or f"{b} works element by element, so it follows in one shader"
        if not trace.decide("inline", verdict_or_rewrite, members[0][-1], members[1][0]):
            return False
        note_removal(graph, trace, members[0][-1])
        chains.pop(second, None)
        chains.setdefault(first, members[0]).extend(members[1])
        trace.amend(draft=partial(_chained, chains[first], len(chains[first])))
        graph.remove(second)
        graph.replace(first, replace(a, outputs=b.outputs))
        return True

    walk_pairs(graph, rewrite)
    for key, chain in chains.items():
        graph.replace(key, _chained(chain, len(chain)))


def _chained(chain: list[Shader], length: int) -> Shader:
    resources, members = Resources(), chain[:length]
    source = tuple(line for member in members for line in braced(resources.adopt(member.kernel)))
    return _merged(members, resources, source)


def fuse_in_place(graph: Graph[Shader], trace: Trace) -> None:
    """B's code replaces each marker in A's."""

    def rewrite(first: int, second: int) -> bool:
        a, b = graph[first], graph[second]
        markers = sum(template.name == MARKER for template in templates(a.kernel.source))
        if not markers:
            return False
        verdict = _consumer_refusal(a, b) or f"{b} is pasted at {counted(markers, 'marker')} in {a}"
        if not trace.decide("in_place", verdict, a, b):
            return False
        note_removal(graph, trace, a)
        resources = Resources()
        source = _pasted(resources.adopt(a.kernel), resources.adopt(b.kernel))
        if not redeclared(a.kernel.source) and (twice := redeclared(source)):
            message = (
                f"in-place fusion pastes {b} into {a} without braces, so its local variable "
                f"{twice[0]!r} is declared again and the shader does not compile"
            )
            trace.hazard_of_decision(INPLACE_REDECLARATION, b, message, Effect.NO_START)
        graph.remove(second)
        graph.replace(first, _merged([a, b], resources, source))
        return True

    walk_pairs(graph, rewrite)


def auto_output_refusal(producer: Shader) -> Refusal | None:
    if len(producer.outputs) > 1:
        return Refusal("multiple_outputs", f"{producer} has {len(producer.outputs)} outputs")
    if producer.kernel.output is not Structure.AUTO:
        return Refusal("producer_output_not_auto", f"{producer} stores its result itself")
    return None


def workload_refusal(producer: Shader, consumer: Shader) -> Refusal:
    made, wanted = (format_size(node.kernel.workload) for node in (producer, consumer))
    return Refusal(
        "workload_mismatch", f"the workload of {producer} is {made}, that of {consumer} {wanted}"
    )


def _consumer_refusal(a: Shader, b: Shader) -> Refusal | None:
    if len(b.inputs) > 1 or len(b.outputs) > 1:
        return Refusal("multiple_operands", f"{b} has more than one input or output")
    if b.kernel.input is not Structure.AUTO:
        return Refusal("consumer_input_not_auto", f"{b} reads its input itself")
    if b.kernel.output is not Structure.AUTO:
        return Refusal("consumer_output_not_auto", f"{b} stores its result itself")
    if b.kernel.workload not in (None, a.kernel.workload):
        return workload_refusal(a, b)
    return None


def _pasted(host: Code, guest: Code) -> Code:
    lines: list[Line] = []
    for line in host:

        def fenced(template: Template) -> object:
            return f"\0{template.value}\0" if template.name == MARKER else template

        # Host text and the markers' variables alternate.
        for position, piece in enumerate(expand(line.text, fenced).split("\0")):
            if position % 2:
                names = {value_name(0): piece}
                lines += edited(guest, lambda text: rename_identifiers(text, names))  # noqa: B023
            elif piece.strip():
                lines.append(line._replace(text=piece))
    return tuple(lines)


def _merged(members: list[Shader], resources: Resources, source: Code) -> Shader:
    first, label = members[0], "+".join(member.label for member in members)
    kernel = resources.kernel(first.kernel, source)
    return Shader(label, first.inputs, members[-1].outputs, joined_origins(*members), kernel)
