"""Plans with random tiles, in place of those that the cost model picks."""

from contextlib import closing
from dataclasses import dataclass

import numpy as np

from glfuse.engines.modes import make_plan
from glfuse.ir.options import PlanOptions
from glfuse.native.kernels.tiled import Tile
from glfuse.native.tiling import tiles
from glfuse.runtime.executable import Executable
from glfuse.runtime.llvmpipe.targets import SOFTWARE, RelayTarget
from tests.support.outputs import assert_outputs_match


@dataclass(frozen=True)
class AnyTile(RelayTarget):
    rng: np.random.Generator = None
    rare_share: float = 0.3

    def tile(self, node):
        choices = [
            t
            for t in tiles.candidates(node, self.costs)
            if t.columns * (3 if t.slides else t.rows) * t.slices <= 12
        ]
        rare = [tile for tile in choices if tile.literals or tile.slides]
        tile = self.rng.choice(rare if rare and self.rng.random() < self.rare_share else choices)
        return Tile(**vars(tile) | {"workgroup": self.rng.choice([None, 16, 128])})

    def relays(self, plan):
        return super().relays(plan) if self.pool else ()

    def separable_refusal(self, joined, *apart):
        return None


def assert_right_with_any_tiles(case, context, rng, **bias):
    pool = getattr(context.driver, "pool", None) if rng.random() < 0.5 else None
    plan = make_plan(
        case.model(), PlanOptions("tuned"), AnyTile(SOFTWARE, pool=pool, rng=rng, **bias)
    )
    with closing(Executable(context, plan)) as executable:
        assert_outputs_match(case, executable.run(case.inputs), case.reference_outputs())
    return plan
