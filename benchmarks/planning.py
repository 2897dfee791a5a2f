"""How planning time grows with the graph: 10,000 nodes against 1,000, in each mode and shape.

Run it from the repository's root: python -m benchmarks.planning
"""

import gc
import time
from statistics import median

from glfuse.base.choices import FUSIONS
from glfuse.engines.modes import make_plan
from glfuse.importers import open_model
from glfuse.ir.graph import Graph
from glfuse.ir.kernel import Shader
from glfuse.ir.model import Model
from glfuse.ir.options import PlanOptions
from tests.support.graph_shapes import SHAPES

SMALL, LARGE = 1_000, 10_000


def seconds(model: Model | Graph[Shader], fusion: str, repeats: int) -> float:
    gc.collect()
    gc.disable()  # as `glfuse fuse` does
    start = time.perf_counter()
    for _ in range(repeats):
        make_plan(model, PlanOptions(fusion))
    return (time.perf_counter() - start) / repeats


def cell(small: Model | Graph[Shader], large: Model | Graph[Shader], fusion: str) -> str:
    """The sizes take turns for equally long, so that a busy machine slows them alike."""
    pairs = [(seconds(small, fusion, LARGE // SMALL), seconds(large, fusion, 1)) for _ in range(3)]
    return f"{median(b / a for a, b in pairs):.1f}x ({median(b for _, b in pairs):.1f} s)"


def main() -> None:
    print(f"| shape | {' | '.join(FUSIONS)} |\n|---|{'---|' * len(FUSIONS)}")
    for name, build in SHAPES.items():
        small, large = (open_model(build(size)).model() for size in (SMALL, LARGE))
        print(f"| {name} | {' | '.join(cell(small, large, f) for f in FUSIONS)} |", flush=True)


if __name__ == "__main__":
    main()
