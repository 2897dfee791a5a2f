import os
import tracemalloc

import pytest

import glfuse
from glfuse import importers
from glfuse.base.files import MAX_FILE_BYTES
from glfuse.importers import open_model, shader_graph
from glfuse.module import reader
from glfuse.selftest.builder import ModelBuilder
from tests.support.graph_shapes import chain


def with_input(shape):
    builder = ModelBuilder()
    return builder.build(builder.op("NEG", [builder.input(shape)]))


def filled(shape):
    builder = ModelBuilder()
    sizes = builder.constant(shape, "int32")
    return builder.build(builder.op("FILL", [sizes, builder.constant(1.0)], shape, dtype="float32"))


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("make", [with_input, filled])
def test_a_huge_tensor_allocates_nothing(make):
    def refused():
        with pytest.raises(glfuse.InputError, match="over 268,435,456 elements"):
            glfuse.check(make((1, 70_000, 70_000, 4)))

    refused()  # the first time, it imports
    assert peak_bytes(refused) < 1 << 20
    assert peak_bytes(lambda: open_model(make((1, 8000, 8000, 4))).model()) < 1 << 20


def test_rank():
    with pytest.raises(glfuse.InputError, match="rank 70, and the limit is 24"):
        glfuse.check(with_input((1,) * 70))


def test_a_file_over_the_limit_is_not_read(tmp_path):
    (path := tmp_path / "sparse.tflite").touch()
    os.truncate(path, MAX_FILE_BYTES + 1)
    with pytest.raises(glfuse.InputError, match="2,147,483,649 bytes, and is no"):
        open_model(path)


def test_the_number_of_nodes_and_the_length_of_text(monkeypatch):
    for module in (reader, shader_graph):
        monkeypatch.setattr(module, "MAX_NODES", 2)
    open_model(chain(2))
    for model in (chain(3), "max_relu_add"):
        with pytest.raises(glfuse.InputError, match=r"it has 3 \w+; the limit is 2"):
            open_model(model)
    monkeypatch.setattr(importers, "MAX_TEXT_BYTES", 10)
    with pytest.raises(glfuse.InputError, match="the limit is 10"):
        open_model("graph_input")


def test_nesting():
    with pytest.raises(glfuse.InputError):
        open_model(b"format = " + b"[" * 100_000)
