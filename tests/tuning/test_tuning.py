import json
import shutil
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pytest

from glfuse.engines.modes import make_plan
from glfuse.importers import open_model
from glfuse.ir.options import PlanOptions
from glfuse.native.kernels import tiled
from glfuse.native.kernels.tiled import Tile
from glfuse.native.tiling import cache, tiles
from glfuse.runtime.context import Renderer
from glfuse.runtime.llvmpipe.targets import software_target
from glfuse.selftest.builder import ModelBuilder, options
from glfuse.tuning import search
from tests.support.reported import model_of

RENDERER = Renderer("llvmpipe (sample)", "Mesa", "4.5 Mesa 22.3.6", "egl")
VERSION_1 = Path(__file__).parent.parent / "data" / "formats" / "tuning-1.json"
KEY = "Convolution 1x4x4x4 1x4x4x8 1x1 1x1 1x1"
X = np.ones((1, 4, 4, 4), np.float32)


@pytest.fixture(autouse=True)
def _empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def pointwise_model():
    builder = ModelBuilder()
    weights = builder.constant(np.random.default_rng(0).random((8, 1, 1, 4)))
    table = options("Conv2D", strideW=1, strideH=1)
    y = builder.op("CONV_2D", [builder.input(X.shape), weights, None], (1, 4, 4, 8), table)
    return open_model(builder.build(y)).model()


def workload(renderer):
    target = software_target(cache.load_choices(renderer), pool=None)
    (dispatch,) = make_plan(pointwise_model(), PlanOptions(), target).dispatches
    return dispatch.shader.workload, dispatch.workgroup


def test_a_cache_of_format_1_still_decides_the_plan():
    cache.cache_path(RENDERER).parent.mkdir(parents=True)
    shutil.copy(VERSION_1, cache.cache_path(RENDERER))
    assert len(cache.load_choices(RENDERER)) == 2
    assert workload(RENDERER) == ((2, 1, 2), (32, 1, 1))


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:40],
        lambda text: "\xff" + text,
        lambda text: text.replace('"format": 1', '"format": 99'),
        lambda text: text.replace("22.3.6", "21.0.0"),
        lambda text: text.replace('"columns": 8', '"columns": 0'),
        lambda text: text.replace('"columns": 8', '"columns": "8"'),
        lambda text: text.replace('"workgroup": 32', '"workgroup": 99999'),
    ],
)
def test_a_stale_or_damaged_cache_is_ignored_and_replaced(damage):
    untuned = workload(RENDERER)
    cache.store_choices(RENDERER, {})
    cache.cache_path(RENDERER).write_text(damage(VERSION_1.read_text()), encoding="latin-1")
    assert workload(RENDERER) == untuned
    cache.store_choices(RENDERER, {KEY: Tile(16)})
    assert workload(RENDERER)[0] == (1, 1, 2)


def store_many(writer):
    for number in range(25):
        cache.store_choices(RENDERER, {f"{writer} {number}": Tile()})


def test_two_processes_lose_none_of_each_others_choices():
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        list(pool.map(store_many, "ab"))
    assert len(cache.load_choices(RENDERER)) == 50


def test_the_fastest_candidate_is_stored_and_used(context, monkeypatch):
    """The clock is replaced: the fewer the invocations, the faster."""

    def by_invocations(old, new, inputs, runs):
        return np.divide(*(np.prod(e.plan.dispatches[0].shader.workload) for e in (old, new)))

    monkeypatch.setattr(search, "speedup", by_invocations)
    before = np.prod(workload(context.renderer)[0])

    result = search.tune(context, pointwise_model(), [X], budget=60)

    assert (result.is_stored, result.rejected) == (True, 0)
    assert np.prod(workload(context.renderer)[0]) * result.speedup == pytest.approx(before)
    assert list(cache.load_choices(context.renderer)) == [KEY]


def test_a_wrong_candidate_never_wins(context, monkeypatch):
    (node,) = pointwise_model().graph
    assert tiles.signature(node) == KEY
    default = context.target().utmost().tile(node)
    right = tiled.convolution_kernel

    def wrong_unless_default(op, node, tile, sums):
        op = op if tile == default else replace(op, weights=op.weights * 1.01)
        return right(op, node, tile, sums)

    monkeypatch.setattr(tiled, "convolution_kernel", wrong_unless_default)
    monkeypatch.setattr(search, "speedup", lambda *arguments, **keywords: 2.0)

    result = search.tune(context, pointwise_model(), [X], budget=60)

    assert result.rejected == result.tried > 0
    assert cache.load_choices(context.renderer) == {KEY: default}


@pytest.mark.parametrize(("run_seconds", "runs"), [(1.0, 15), (0.0625, 48), (0.001, 200)])
def test_the_last_comparison_takes_the_runs_that_the_budget_affords(
    context, monkeypatch, run_seconds, runs
):
    asked = []
    monkeypatch.setattr(search.Executable, "time_dispatches", lambda *arguments: [run_seconds])
    monkeypatch.setattr(search, "speedup", lambda *arguments: asked.append(arguments[-1]) or 1.0)

    assert not search.tune(context, pointwise_model(), [X], budget=60).is_stored
    assert asked[-1] == runs


def test_no_budget_no_search(glfuse_cli):
    done = glfuse_cli("tune", model_of("residual_block"), "--seconds", 0, "--json")
    assert json.loads(done.stdout)["tried"] == 0


def test_bench_sets_the_modes_side_by_side_and_names_one_that_refuses(glfuse_cli):
    answer = json.loads(glfuse_cli("bench", model_of("dense_rank2"), "--runs", 3, "--json").stdout)
    assert (list(answer["modes"]), list(answer["not_run"])) == (["none", "tuned"], ["delegate"])
    timing = answer["modes"]["tuned"]
    assert timing["quartiles_ms"][0] <= timing["median_ms"] <= timing["quartiles_ms"][1]
    assert "fully_connected" in timing["dispatches"][-1]["label"]
