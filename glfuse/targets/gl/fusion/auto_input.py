"""FuseAutoInput: a node whose inputs are loaded for it takes in the nodes that produce them.

For `add(maximum(a, b), relu(c))`, maximum fed input 0 and relu input 1, so:

    value_0 = input_data_0[gid];  value_2 = input_data_1[gid];  // maximum's value_1 is value_2 now
    value_1 = input_data_2[gid];                                // relu's value_0 is value_1 now
    { value_0 = max(value_0, value_2); }
    { value_1 = max(value_1, 0.0); }
    { //FUSEDadd(maximum,relu)
      value_0 += value_1; }
"""

from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import count, islice

from glfuse.faults.broadcasting import BROADCAST_OPERAND_REBOUND
from glfuse.glsl.merging import Resources
from glfuse.ir.code import Line, braced, comment, edited, rename_operands, templates
from glfuse.ir.graph import Graph, joined_origins
from glfuse.ir.kernel import Kernel, Shader, Structure, input_name, load_line, value_name
from glfuse.ir.trace import SWITCHED_OFF, Refusal, Trace, format_size
from glfuse.targets.gl.fusion.pairs import auto_output_refusal, workload_refusal
from glfuse.targets.gl.outputs import note_removal

PASS = "auto_input"

Renaming = dict[str, str]


def fuse_auto_input(graph: Graph[Shader], trace: Trace) -> None:
    for key in graph.walk():
        node = graph[key]
        taken = _choose_producers(graph, node, trace)
        producers = {position: graph[producer] for position, producer in taken.items()}
        if not producers:
            continue
        if refusal := _diamond_refusal(node, list(producers.values())):
            for producer in producers.values():
                trace.decide(PASS, refusal, producer, node)
            continue
        fused, renamings = _fused(node, producers)
        for number, (position, producer) in enumerate(producers.items()):
            trace.decide(PASS, f"{producer} computes input {position} of {node}", producer, node)
            draft = partial(_draft, node, producers, number + 1)
            trace.amend(renaming=tuple(renamings[number].items()), draft=draft)
            note_removal(graph, trace, producer)
        _note_rebinding(node, producers, fused, trace)
        for producer_key in taken.values():
            graph.remove(producer_key)
        graph.replace(key, fused)


def _choose_producers(graph: Graph[Shader], node: Shader, trace: Trace) -> dict[int, int]:
    """The producers that can be taken, by the position of the input that they feed."""
    taken: dict[int, int] = {}
    heavy = node if node.kernel.workgroup else None
    for position, tensor in enumerate(node.inputs):
        key = graph.producer(tensor)
        if key is None:
            if node.kernel.input is Structure.AUTO:
                trace.decide(PASS, Refusal("graph_input", f"{tensor.name!r} has no producer"), node)
        elif refusal := _refusal(graph, graph[key], node, position, heavy):
            trace.decide(PASS, refusal, graph[key], node)
        elif not (
            trace.allows(PASS, graph[key]) and trace.emulates(BROADCAST_OPERAND_REBOUND, node)
        ):
            trace.decide(PASS, SWITCHED_OFF, graph[key], node)
        else:
            taken[position] = key
            heavy = graph[key] if graph[key].kernel.workgroup else heavy
    return taken


def _refusal(
    graph: Graph[Shader], producer: Shader, node: Shader, position: int, heavy: Shader | None
) -> Refusal | None:
    tensor = node.inputs[position]
    if node.kernel.input is not Structure.AUTO:
        return Refusal("consumer_input_not_auto", f"{node} reads its inputs itself")
    if graph.consumer_count(tensor) > 1:
        return Refusal("multiple_consumers", graph.describe_other_readers(tensor, node))
    if refusal := auto_output_refusal(producer):
        return refusal
    if producer.kernel.workload not in (None, node.kernel.workload):
        return workload_refusal(producer, node)
    if producer.kernel.workgroup and heavy:
        sizes = " and ".join(format_size(n.kernel.workgroup) for n in (producer, heavy))
        return Refusal("two_heavy_shaders", f"{producer} and {heavy} both set a workgroup: {sizes}")
    return None


def _diamond_refusal(node: Shader, producers: list[Shader]) -> Refusal | None:
    reads = Counter(tensor for member in (*producers, node) for tensor in member.inputs)
    tensor, times = reads.most_common(1)[0]
    message = f"the shader of {node} would read {tensor.name!r} twice, so nothing is fused there"
    return Refusal("duplicate_input", message) if times > 1 else None


def _fused(node: Shader, producers: dict[int, Shader]) -> tuple[Shader, list[Renaming]]:
    inputs = [tensor for producer in producers.values() for tensor in producer.inputs]
    positions, free_values = count(), count(len(node.inputs))
    resources, renamings = Resources(), []
    loads: list[Line] = []
    blocks: list[Line] = []
    own_code = resources.adopt(node.kernel)  # its `input_data_N` are not renamed
    for fed, producer in producers.items():
        renaming: Renaming = {}
        for old in range(len(producer.inputs)):
            value, position = next(free_values) if old else fed, next(positions)
            renaming |= {value_name(old): value_name(value), input_name(old): input_name(position)}
            if producer.kernel.input is Structure.AUTO:
                loads.append(load_line(value, position, producer.origins[0]))
        blocks += braced(resources.adopt(_renamed(producer.kernel, renaming)))
        renamings.append(renaming)
    for value, tensor in enumerate(node.inputs):
        if value not in producers:
            loads.append(load_line(value, len(inputs), node.origins[0]))
            inputs.append(tensor)
    label = f"{node.label}({','.join(producer.label for producer in producers.values())})"
    earlier = (
        name for producer in producers.values() for name in producer.kernel.auto_input_fusions
    )
    kernel = resources.kernel(
        node.kernel,
        (*loads, *blocks, *braced(own_code, "{ " + comment(f"FUSED{label}"))),
        input=Structure.ONLY_DEFINITIONS,
        auto_input_fusions=(*earlier, label),
    )
    origins = joined_origins(node, *producers.values())
    return Shader(label, tuple(inputs), node.outputs, origins, kernel), renamings


def _renamed(kernel: Kernel, renaming: Renaming) -> Kernel:
    return replace(
        kernel,
        source=edited(kernel.source, lambda text: rename_operands(text, renaming)),
        parameters={rename_operands(k, renaming): v for k, v in kernel.parameters.items()},
    )


def _draft(node: Shader, producers: dict[int, Shader], merges: int) -> Shader:
    """The node, had it taken only its first few producers."""
    return _fused(node, dict(islice(producers.items(), merges)))[0]


def _note_rebinding(
    node: Shader, producers: dict[int, Shader], fused: Shader, trace: Trace
) -> None:
    if changes := _rebound(node, fused):
        message = f"{node} reads its operands by name, and after fusion {' and '.join(changes)}"
        if trace.hazard(BROADCAST_OPERAND_REBOUND, node, message):
            merges = next(n for n in count(1) if _rebound(node, _draft(node, producers, n)))
            trace.amend(merges - len(producers) - 1, hazards=(trace.hazards[-1],))


def _rebound(node: Shader, fused: Shader) -> list[str]:
    named = {template.name for template in templates(node.kernel.source)}
    return [
        f"{input_name(position)} is now {new.name!r}, not {old.name!r}"
        for position, (old, new) in enumerate(zip(node.inputs, fused.inputs, strict=False))
        if old is not new and input_name(position) in named
    ]
