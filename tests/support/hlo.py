"""Writes small HLO modules, and runs them in the reference and on OpenGL."""

from pathlib import Path

import numpy as np

import glfuse
from glfuse.engines.modes import make_plan
from glfuse.importers import open_model
from glfuse.ir.options import PlanOptions
from glfuse.reference import evaluate

RECORDED = Path(__file__).parents[1] / "data" / "xla"
TYPES = {
    "pred": "bool",
    **{
        f"{a}{bits}": f"{b}{bits}"
        for a, b in [("s", "int"), ("u", "uint")]
        for bits in (8, 16, 32, 64)
    },
    "f16": "float16",
    "f32": "float32",
}


def module(*lines, others=""):
    """The entry's first instruction is on line 3."""
    return "\n".join(["HloModule m", "ENTRY main {", *lines, "}", others]).encode()


def comparator(types, root="compare(a0, b0), direction=LT"):
    """Named `order`; a0, b0, a1, ... are the left and the right element of each operand."""
    names = [(f"{side}{i}", kind) for i, kind in enumerate(types) for side in "ab"]
    lines = [f"{name} = {kind}[] parameter({n})" for n, (name, kind) in enumerate(names)]
    *steps, last = root.split(";")
    return "\n".join(["order {", *lines, *steps, f"ROOT first = pred[] {last}", "}"])


def shape(kind, sizes):
    return f"{kind}[{','.join(map(str, sizes))}]"


def plan_of(source, fusion="tuned", **options):
    return make_plan(open_model(source).model(), PlanOptions(fusion, **options))


def run(source, *inputs, fusion="tuned"):
    if fusion == "reference":
        graph = open_model(source).model().graph
        values = evaluate(graph, inputs)
        return [tensor.from_values(values[tensor]) for tensor in graph.outputs]
    with glfuse.compile(source, fusion) as program:
        return program(*inputs)


def assert_same(actual, expected, tolerance=0):
    """Without a tolerance the sign of zero counts. Any NaN equals any other."""
    for got, wanted in zip(actual, map(np.asarray, expected), strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        if wanted.dtype.kind == "f" and tolerance:
            np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance / 10)
        else:
            np.testing.assert_array_equal(got, wanted)
            zeros = (wanted == 0) & (wanted.dtype.kind == "f")
            np.testing.assert_array_equal(np.signbit(got[zeros]), np.signbit(wanted[zeros]))
