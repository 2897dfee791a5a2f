"""Where the two engines that share this planner differ, besides their parsers and passes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from glfuse.ir.ops import Operator
from glfuse.ir.options import PlanOptions
from glfuse.targets.planner.groups import Finder


@dataclass(frozen=True)
class Dialect:
    finders: Sequence[Finder]  # of the groups that it has one kernel for
    steps: Callable[[Operator, PlanOptions], list[Operator]]  # one for each kernel of an operation
    is_linkable: Callable[[Operator], bool]  # of a function of single elements
    closes_diamond: Callable[[Operator], bool]  # of a linkable function of two tensors
    joins_past_outputs: bool  # it does not ask whether a tensor within a chain is an output
    links_to_splits: bool  # and to any other kernel with several results
