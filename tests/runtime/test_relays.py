"""A relay must give the bits that its dispatches give one by one, however its work is shared."""

import gc
import json
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

import glfuse
from glfuse.engines.modes import make_plan
from glfuse.importers import open_model
from glfuse.ir.options import PlanOptions
from glfuse.ir.plan import Access
from glfuse.runtime.executable import Executable
from glfuse.runtime.llvmpipe import relay_planning, second_context
from glfuse.runtime.llvmpipe.targets import SOFTWARE, RelayTarget
from glfuse.selftest.builder import ModelBuilder, options
from tests.runtime.test_executable import live_objects

SHAPE = (1, 24, 20, 12)
X = np.random.default_rng(0).normal(size=SHAPE).astype(np.float32)


@pytest.fixture(autouse=True)
def _only_on_llvmpipe(context):
    if not context.driver.facts():
        pytest.skip("only llvmpipe runs relays")


def blocks(*sizes):
    """Residual blocks, each with a window of the given size, and weights of its own."""
    builder, rng, depth = ModelBuilder(), np.random.default_rng(1), SHAPE[3]
    table = options("Conv2D", strideW=1, strideH=1)
    x = builder.input(SHAPE)
    for size in sizes:
        y = x
        for side in (size, 3):
            weights = rng.normal(size=(depth, side, side, depth)) / (side * depth)
            y = builder.op("CONV_2D", [y, builder.constant(weights), None], SHAPE, table)
        x = builder.op("ADD", [x, y], SHAPE, options("Add"))
    return builder.build(x)


@pytest.fixture
def planned(context):
    def plan(content, *switched_off, precision="fp32", threads=2, **costs):
        pool = replace(context.driver.pool, threads=threads)
        target = RelayTarget(replace(SOFTWARE, most_literals=0, **costs), pool=pool)
        chosen = PlanOptions(precision=precision, switched_off=frozenset(switched_off))
        return make_plan(open_model(content).model(), chosen, target)

    return plan


def assert_same_bits_as_singly(context, plan, runs=3):
    """Returns why the relays were dropped, if they were."""
    with (
        closing(Executable(context, plan)) as relayed,
        closing(Executable(context, replace(plan, relays=()))) as singly,
    ):
        for run in range(1, runs + 1):
            np.testing.assert_array_equal(relayed.run([X * run]), singly.run([X * run]))
    return relayed.notes


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("images", [False, True])
def test_a_relay_gives_the_same_bits(context, planned, precision, images):
    plan = planned(blocks(1, 2), precision=precision, access=Access(images, True))
    assert len(plan.launches) == 1 < len(plan.dispatches)
    assert assert_same_bits_as_singly(context, plan) == []


@pytest.mark.parametrize("max_wait", [0, 10, 15_000])
@pytest.mark.parametrize("threads", [1, 2, 7])
def test_any_pool_with_any_max_wait_does_all_the_work(context, planned, threads, max_wait):
    plan = planned(blocks(2, 2, 2, 2), threads=threads)
    hurried = tuple(replace(relay, max_wait=max_wait) for relay in plan.relays)
    assert assert_same_bits_as_singly(context, replace(plan, relays=hurried), runs=30) == []


def test_repeated_blocks_share_their_code(planned):
    (relay,) = planned(blocks(1, 2, 2, 2)).relays
    shapes = [(len(block.rounds), len(block.rounds[0])) for block in relay.blocks]
    assert sum(rounds * tasks for rounds, tasks in shapes) == 8
    assert sum(tasks for _, tasks in shapes) == 4


def test_a_relay_ends_before_the_driver_would_stop_looping(context, planned):
    plan = planned(blocks(*[4] * 12), threads=1, most_sums=1, dispatch=0)
    assert len(plan.relays) > 1
    assert [relay.end and relay.end.reason for relay in plan.relays][-2:] == ["loop_limit", None]
    assert assert_same_bits_as_singly(context, plan, runs=1) == []


def stops_looping(context):
    source = """#version 430
        layout(local_size_x = 1) in;
        layout(std430, binding = 0) buffer block { int end; float turns; };
        void main() { float n = 0.0; for (int i = end; i > 0; --i) n += 1.0; turns = n; }"""
    with context.current():
        buffer, shader = context.gl.buffer(np.int32([70_000, 0])), context.gl.compute_shader(source)
        buffer.bind_to_storage_buffer(0)
        shader.run()
        context.gl.memory_barrier()
        turns = np.frombuffer(buffer.read(), np.float32)[1]
        shader.release()
        buffer.release()
    return bool(turns < 70_000)


def test_a_miscounted_loop_is_noticed_and_costs_only_time(context, planned, monkeypatch):
    monkeypatch.setattr(relay_planning, "_MOST_ITERATIONS", 10**9)
    plan = planned(blocks(*[7] * 12), threads=1, most_sums=1, dispatch=0)
    notes = assert_same_bits_as_singly(context, plan, runs=2)
    assert ["cut a relay's loop short" in note for note in notes] == [True] * stops_looping(context)


def test_a_relay_ends_at_its_code_size_and_where_it_is_switched_off(planned):
    assert planned(blocks(1, 2, 4), relay_lines=250).relays[0].end.reason == "code_size"
    assert planned(blocks(1, 2, 4), "relay").relays == ()
    first, _ = planned(blocks(1, 2, 4), "relay:3", relay_lines=5000).relays
    assert (len(first.dispatches), first.end.reason) == (2, "switched_off")


def test_an_arena_too_long_to_bind_is_run_dispatch_by_dispatch(context, planned, monkeypatch):
    monkeypatch.setattr(context, "limits", replace(context.limits, texture_texels=2000))
    (note,) = assert_same_bits_as_singly(context, planned(blocks(1, 2)))
    assert "the limit is 16,000" in note


def test_every_command_says_that_relays_were_dropped(
    context, glfuse_cli, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(context, "limits", replace(context.limits, texture_texels=2000))
    (model := tmp_path / "m.tflite").write_bytes(blocks(1, 2))
    with glfuse.compile(model) as program:
        for _ in range(2):
            program(X)
    assert caplog.text.count("not in a relay") == 1
    assert "not in a relay" in glfuse.check(model, "tuned").notes[0]
    assert "not in a relay" in glfuse_cli("bench", model, "--fusion=tuned", "--runs=1").stdout


def test_fuse_lists_the_relays_and_writes_their_shaders(glfuse_cli, tmp_path):
    (model := tmp_path / "m.tflite").write_bytes(blocks(1))
    answer = json.loads(glfuse_cli("fuse", model, "--fusion", "tuned", "--json").stdout)
    assert answer["relays"] == [{"dispatches": [0, 1], "end": None}]
    shown = glfuse_cli("fuse", model, "--fusion", "tuned", "--shaders", tmp_path / "glsl").stdout
    assert "dispatches in one launch" in shown
    assert "atomicAdd" in (tmp_path / "glsl" / "relay-000.glsl").read_text()


@pytest.fixture
def second_contexts(context, monkeypatch):
    """Any two launches are compiled on two threads."""
    if context.renderer.backend != "egl":
        pytest.skip("the second one is an EGL context")
    pool = replace(context.driver.pool, threads=2)
    monkeypatch.setattr(context.driver, "pool", pool)
    monkeypatch.setattr(second_context, "_LEAST_LINES", 0)
    closed, close = [], second_context.SecondContext.close
    monkeypatch.setattr(
        second_context.SecondContext, "close", lambda self: closed.append(close(self))
    )
    return closed


def test_two_contexts_give_the_same_bits_and_leak_nothing(context, planned, second_contexts):
    plan = planned(blocks(1, 2, 4, 5), relay_lines=250)
    gc.collect()
    before = live_objects(context)
    assert_same_bits_as_singly(context, plan)
    assert len(second_contexts) == 1
    # The driver keeps the program that was used last until another takes its place.
    assert live_objects(context)[:2] == before[:2]
    assert live_objects(context)[2] <= before[2] + 1


def test_an_interrupted_compilation_stops_both_threads(context, planned, second_contexts):
    def interrupted(items, description):
        yield items[0]
        raise KeyboardInterrupt

    gc.collect()
    before, shaders = live_objects(context), set(context.shaders)
    with pytest.raises(KeyboardInterrupt):
        Executable(context, planned(blocks(1, 2, 4, 5), relay_lines=250), progress=interrupted)
    assert (live_objects(context)[:2], set(context.shaders)) == (before[:2], shaders)
    assert len(second_contexts) == 1
    assert np.isfinite(glfuse.compile(blocks(1))(X)).all()


def test_without_a_second_thread_the_first_compiles_all(
    context, planned, second_contexts, monkeypatch
):
    def refuse(thread):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    monkeypatch.setattr(second_context.threading.Thread, "start", refuse)
    assert_same_bits_as_singly(context, planned(blocks(1, 2, 4, 5), relay_lines=250))
    assert len(second_contexts) == 1
