"""The places in a model where ML Drift's known faults could strike.

Each boundary was mapped by experiment on its WebGPU back end; `benchmarks/drift.py` tests them.
"""

from glfuse.ir.fault import Hazard
from glfuse.ir.model import Model
from glfuse.targets.drift.hazards import (
    kernels,
    lanes,
    linking,
    normalizing,
    outputs,
    rewrites,
    slopes,
    subgraphs,
)
from glfuse.targets.drift.hazards.wiring import Wiring

_FINDERS = (
    outputs.unwritten_outputs,
    kernels.sparse_weights,
    kernels.wrong_kernels,
    rewrites.merged_padding,
    rewrites.infinite_borders,
    rewrites.merged_pieces,
    rewrites.reordered_pieces,
    rewrites.doubled_operands,
    rewrites.lost_outputs,
    subgraphs.lost_within_groups,
    subgraphs.merged_extrema,
    normalizing.wrong_normalizations,
    slopes.clashing_slopes,
    linking.linked_into_split,
    linking.crowded_kernels,
    lanes.poisoned_sums,
)


def drift_hazards(model: Model) -> list[Hazard]:
    wiring = Wiring(model)
    return [hazard for find in _FINDERS for hazard in find(wiring)]
