"""Renaming, the order of the walk, and random shader graphs."""

import json

import numpy as np
import pytest

import glfuse
from glfuse.engines.modes import make_plan
from glfuse.importers import open_model
from glfuse.ir.options import PlanOptions
from glfuse.targets.gl.walk import walk_pairs

SHAPE = [1, 2, 4, 6]


def node(label, inputs, source="", **fields):
    """Its output is named like itself."""
    fields = {"label": label, "inputs": list(inputs), "outputs": [label], "source": source} | fields
    amount = fields.pop("amount", None)
    lines = [f"{key} = {json.dumps(value)}" for key, value in fields.items()]
    lines += [f"parameters = {{ amount = {amount} }}"] if amount else []
    return "\n".join(["[[node]]", *lines])


def document(inputs, outputs, *nodes):
    head = ["format = 1", f"outputs = {json.dumps(list(outputs))}", "[inputs]"]
    return "\n".join([*head, *(f"{name} = {SHAPE}" for name in inputs), *nodes]).encode()


def planned(text):
    return make_plan(open_model(text).model(), PlanOptions("delegate"))


def outputs_of(text, fusion):
    rng = np.random.default_rng(0)
    inputs = [rng.integers(-3, 4, SHAPE).astype(np.float32) for _ in planned(text).inputs]
    with glfuse.compile(text, fusion) as program:
        return program(*inputs)


def assert_fuses_into(text, label):
    assert [dispatch.shader.label for dispatch in planned(text).dispatches] == [label]
    np.testing.assert_array_equal(outputs_of(text, "delegate"), outputs_of(text, "none"))


def test_value_1_is_not_taken_for_the_start_of_value_10():
    names = [f"x{i}" for i in range(11)]
    weighted = "value_0 += " + " + ".join(f"{i + 1}.0 * value_{i}" for i in range(1, 11)) + ";"
    nodes = node("p", names, weighted), node("n", ["y", "p"], "value_0 -= value_1;")
    assert_fuses_into(document([*names, "y"], "n", *nodes), "n(p)")


def test_a_name_that_contains_value_1_is_left_alone():
    source = "vec4 my_value_1 = value_1, my_value_2 = 3.0 * value_0;\n"
    source += "value_0 = my_value_1 - my_value_2;"
    text = document("abc", "n", node("p", "ab", source), node("n", "cp", "value_0 *= value_1;"))
    assert_fuses_into(text, "n(p)")


def test_a_size_follows_its_renumbered_buffer():
    source = "value_0 = $input_data_0[$input_data_0_w$ - 1 - gid.x, gid.y, gid.z]$;"
    mirrors = (node(p, x, source, input="only_definitions") for p, x in ("pa", "qb"))
    text = document("ab", "n", *mirrors, node("n", "pq", "value_0 -= value_1;"))
    assert "$input_data_1_w$" in str(planned(text).dispatches[0].shader.kernel.source)
    assert_fuses_into(text, "n(p,q)")


def test_parameters_of_one_name_stay_apart():
    source = "value_0 *= $amount$;"
    nodes = node("p", "a", source, amount=2.0), node("q", "b", source, amount=5.0)
    last = node("n", "pq", "value_0 += $amount$ * value_1;", amount=7.0)
    assert_fuses_into(document("ab", "n", *nodes, last), "n(p,q)")


def test_the_consumers_workgroup_is_kept_and_the_producers_lost():
    nodes = node("p", "a", workgroup=[2, 2, 2]), node("n", "pb", "value_0 += value_1;")
    assert [d.workgroup for d in planned(document("ab", "n", *nodes)).dispatches] == [(32, 16, 2)]


def offered_pairs(outputs, *nodes):
    graph, pairs = open_model(document("xy", outputs, *nodes)).model(), []
    walk_pairs(graph, lambda a, b: pairs.append(graph[a].label + graph[b].label))
    return pairs


def test_the_walk_takes_a_forks_second_consumer_first():
    branches = [n for a, b in ("bB", "cC", "dD") for n in (node(a, "a"), node(b, a))]
    assert offered_pairs("BCD", node("a", "x"), *branches) == ["cC", "bB", "dD"]


def test_the_walk_offers_no_join_and_goes_on_behind_it():
    nodes = node("a", "x"), node("b", "y"), node("B", "b"), node("j", "aB"), node("k", "j")
    assert offered_pairs("k", *nodes) == ["bB", "jk"]


def random_graph(rng):
    """Small whole numbers throughout, so fused and unfused results are equal exactly."""
    inputs, nodes = ["a", "b", "c", "d"], []
    names, unread = [*inputs], [*inputs]
    for i in range(rng.integers(4, 10)):
        pool = unread if rng.random() < 0.8 else names
        read = rng.permutation(pool)[: rng.choice([1, 1, 2, 3])].tolist()
        total = " - ".join(f"value_{k}" for k in range(len(read)))
        fields = {"source": f"value_0 = clamp($amount$ * {total}, -50.0, 50.0);"}
        mirrored = "$input_data_0[$input_data_0_w$ - 1 - gid.x, gid.y, gid.z]$"
        store = "$inplace_update:kept$\n$output_data_0[gid.x, gid.y, gid.z] = kept$;"
        fields |= [
            *[{}] * 4,
            {"input": "only_definitions", "source": f"value_0 = {mirrored};"},
            {"output": "only_definitions", "source": f"vec4 kept = {total};\n{store}"},
            {"workgroup": [2, 2, 1]},
            {"workload": [4, 2, 2]},
        ][rng.integers(8)].items()
        nodes.append(node(f"n{i}", read, amount=float(rng.integers(2, 5)), **fields))
        names.append(f"n{i}")
        unread = [name for name in unread if name not in read] + names[-1:]
    return document(inputs, [name for name in unread if name not in inputs], *nodes)


GRAPHS = [random_graph(np.random.default_rng(seed)) for seed in range(30)]


@pytest.mark.parametrize("seed", range(len(GRAPHS)))
def test_fusion_keeps_a_random_graphs_numbers(seed):
    text = GRAPHS[seed]
    np.testing.assert_array_equal(outputs_of(text, "delegate"), outputs_of(text, "none"))


def test_the_random_graphs_reach_every_pass():
    applied = {d.pass_name for text in GRAPHS for d in planned(text).trace.decisions if d.applied}
    assert applied == {"inline", "in_place", "auto_input"}
