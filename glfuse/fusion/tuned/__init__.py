"""glfuse's own fusion: it groups nodes by a cost model, then writes one shader for each group."""

from glfuse.fusion.tuned.assembly import assemble
from glfuse.fusion.tuned.costs import Costs
from glfuse.fusion.tuned.grouping import form_groups
from glfuse.ir.graph import Graph
from glfuse.ir.kernel import Shader
from glfuse.ir.trace import Trace


def fuse_tuned(
    graph: Graph[Shader], trace: Trace, costs: Costs, within_operators: bool
) -> Graph[Shader]:
    """With `within_operators`, every tensor of the user's file stays stored."""
    groups = form_groups(graph, trace, costs, within_operators)
    return graph.with_nodes(assemble(group, costs) for group in groups)
