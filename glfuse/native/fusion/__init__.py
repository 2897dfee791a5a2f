"""glfuse's own fusion: it groups nodes by a cost model, then writes one shader for each group."""

from glfuse.ir.graph import Graph
from glfuse.ir.kernel import Shader
from glfuse.ir.trace import Trace
from glfuse.native.costs import Costs
from glfuse.native.fusion.assembly import assemble
from glfuse.native.fusion.grouping import form_groups


def fuse_tuned(
    graph: Graph[Shader], trace: Trace, costs: Costs, within_operators: bool
) -> Graph[Shader]:
    """With `within_operators`, every tensor of the user's file stays stored."""
    groups = form_groups(graph, trace, costs, lambda x: within_operators and x.index is not None)
    return graph.with_nodes(assemble(group, costs) for group in groups)
