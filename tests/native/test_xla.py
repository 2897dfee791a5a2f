import re
from dataclasses import replace

import numpy as np
import pytest

import glfuse
from glfuse.glsl.codegen.dispatch import generate
from glfuse.importers import examples, open_model
from glfuse.ir.trace import Trace
from glfuse.native.rewrites.rng import decompose_rng
from tests.support.hlo import RECORDED, assert_same, module, plan_of, run

MISSES = {
    "three_operands": "operand_count",
    **dict.fromkeys(["payload_not_iota", "iota_wrong_dim", "iota_u32"], "payload_not_iota"),
    **dict.fromkeys(
        ["ascending", "swapped_parameters", "wrong_constant", "plain_float_gt"], "comparator"
    ),
    "full_result_used": "full_result_used",
    "two_slices_of_one_result": "not_one_user",
    **{name: name for name in ("slice_offset", "slice_stride", "batch_sliced", "different_k")},
    "rank3": "rank",
    "c5_int32": "element_type",
}


def reasons(plan, pass_name):
    return [d.reason for d in plan.trace.decisions if d.pass_name == pass_name]


def sorts(plan):
    return any("merge_runs" in d.shader.label for _, _, d in plan.named_dispatches())


@pytest.mark.parametrize("path", sorted(RECORDED.glob("topk_*.hlo")), ids=lambda path: path.stem)
def test_each_form_of_the_sort_becomes_a_top_k(path):
    plan = plan_of(path)
    assert (reasons(plan, "topk_rewrite"), sorts(plan)) == (["applied"], False)


@pytest.mark.parametrize(("name", "reason"), MISSES.items())
def test_a_near_miss_is_refused_with_its_reason(name, reason):
    plan = plan_of(RECORDED / f"miss_{name}.hlo")
    assert (reasons(plan, "topk_rewrite"), sorts(plan)) == ([reason], True)


def test_the_hook_is_asked_last_and_can_refuse():
    asked = []

    def pays(sort, k):
        asked.append((sort.inputs[0].shape, k))
        return False

    assert reasons(plan_of("topk_rewrite", topk_pays=pays), "topk_rewrite") == ["not_profitable"]
    glfuse.compile(RECORDED / "miss_rank3.hlo", topk_pays=pays)
    glfuse.compile("topk_rewrite", topk_pays=pays)
    assert asked == [((4, 1000), 5)] * 2


def test_the_sort_stays_without_fusion_or_when_the_pass_is_off():
    assert sorts(plan_of("topk_rewrite", "none"))
    assert sorts(plan_of("topk_rewrite", switched_off=frozenset({"topk_rewrite"})))


def test_the_rewrite_looks_inside_a_branch():
    inner = examples()["topk_rewrite"].read_text().partition("topk_rewrite\n")[2]
    text = module(
        "x = f32[4,1000] parameter(0)",
        "i = s32[] parameter(1)",
        "y = (f32[4,5], s32[4,5]) conditional(i, x), branch_computations={inner}",
        others=inner.replace("ENTRY main", "inner"),
    )
    assert (reasons(plan := plan_of(text), "topk_rewrite"), sorts(plan)) == (["applied"], False)


@pytest.mark.parametrize("name", ["sort_empty", "jax_sort_size1"])
def test_a_sort_with_nothing_to_do_is_simplified_away(name):
    assert not sorts(plan_of(RECORDED / f"{name}.hlo", "none"))


def test_all_merge_passes_share_one_shader():
    plan = plan_of("sort_two_keys", "none")
    merges = [generate(plan, d).text for d in plan.dispatches if d.shader.label == "merge_runs"]
    assert (len(merges) >= 6, len(set(merges))) == (True, 1)


def test_validating_a_graph_checks_a_sort_again():
    graph = open_model("sort_two_keys").model().graph
    *others, sort = graph
    wrong = replace(sort.inputs[0], shape=(2, 99), data=np.zeros((2, 99)))
    with pytest.raises(glfuse.InputError, match=r"dimensions must match.*operand 2"):
        graph.with_nodes([*others, replace(sort, inputs=(*sort.inputs[:2], wrong))]).verify("test")


def read_and_skip(state="s64[3]", algorithm="s32[] constant(1)", result="s64[3]"):
    return module(
        f"state = {state} parameter(0)",
        "delta = u64[] parameter(1)",
        f"alg = {algorithm}",
        f"y = ({result}, {state}) custom-call(state, alg, delta),",
        'custom_call_target="RngReadAndSkip"',
    )


@pytest.mark.parametrize("fusion", ["reference", "none", "delegate", "tuned"])
def test_the_counter_carries_into_its_high_word(fusion):
    state = np.int64([-200, 7, 5])
    outputs = run(read_and_skip(algorithm="s32[] constant(3)"), state, np.uint64(1), fusion=fusion)
    assert_same(outputs, [state, np.int64([56, 8, 5])])


def test_the_decomposition_is_a_decision():
    assert reasons(plan_of(read_and_skip(), "none"), "rng_decompose") == ["applied"]


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"algorithm": "s32[] parameter(2)"}, "algorithm_not_constant"),
        ({"algorithm": "s32[2] constant({1, 1})"}, "algorithm_not_scalar"),
        ({"algorithm": "s32[] constant(0)"}, "unknown_algorithm"),
        ({"result": "s64[2]"}, "result_type"),
        ({"state": "s64[2]"}, "state_type"),
        ({"state": "s32[3]"}, "state_type"),
    ],
)
def test_a_declined_decomposition_leaves_the_graph_and_cannot_run(changes, reason):
    graph, trace = open_model(read_and_skip(**changes)).model().graph, Trace()
    assert decompose_rng(graph, trace) is graph
    (decision,) = trace.decisions
    assert decision.reason == reason
    with pytest.raises(glfuse.InputError, match=re.escape(decision.message)):
        plan_of(read_and_skip(**changes))
