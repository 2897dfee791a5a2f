"""The delegate binds the file's inputs and outputs to those of its graph, by their order."""

from dataclasses import replace

from glfuse.faults.normalizing import NORM_OPERANDS_CONFUSED
from glfuse.faults.outputs import OUTPUT_DISPLACED
from glfuse.ir.fault import Effect, Hazard
from glfuse.ir.graph import joined_origins
from glfuse.ir.passes import Compilation


def note_displaced(state: Compilation) -> None:
    """Its graph lists every tensor that nothing reads, before the outputs that something reads."""
    graph = state.graph
    unused = next((x for node in graph for x in node.outputs if not graph.is_used(x)), None)
    for output in graph.outputs if unused else ():
        key, readers = graph.producer(output), graph.consumers(output)
        if unused and key is not None and readers:
            message = f"{unused.name!r}, which nothing reads, takes the place of {output.name!r}"
            hazard = Hazard(
                OUTPUT_DISPLACED,
                graph[key].last_origin,
                output,
                message,
                Effect.NO_START,
                readers=joined_origins(*(graph[reader] for reader in readers)),
            )
            state.trace.record(hazard)


def note_unread_inputs(state: Compilation) -> None:
    """A confused normalization may drop the only reader of an input, which then cannot be bound."""
    graph, trace = state.graph, state.trace
    unread = {x for x in graph.inputs if not graph.is_used(x)}
    if all(unread.isdisjoint(node.inputs) for node in trace.stage_before("subgraph").nodes):
        return
    for place, hazard in enumerate(trace.hazards):
        if hazard.fault is NORM_OPERANDS_CONFUSED:
            trace.hazards[place] = replace(hazard, effect=Effect.NO_START)
