"""`--cut-at` and `--nhwc`."""

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from flatbuffers.table import Table

import glfuse
from benchmarks.real_models import Network
from tests.support.files import unpack

ON_GL = {"engine": "gl", "precision": "fp32"}


def signed(net, *outputs):
    edges = ("image", net.graph.inputs), ("result", [ref.index for ref in outputs])
    maps = ([schema.TensorMapT(f"{key}{n}", i) for n, i in enumerate(side)] for key, side in edges)
    net.model.signatureDefs = [schema.SignatureDefT(*maps, "serve")]
    return net.build(*outputs)


def served(content, image):
    return Interpreter(model_content=content).get_signature_runner("serve")(image0=image)


def named(net, x, name):
    net.graph.tensors[x.index].name = name
    return x


def with_a_tail(metadata=None):
    net = Network()
    features = named(net, net.convolution(net.input((1, 4, 4, 4), name="x"), 4, 1), "features")
    wide = net.convolution(features, 1024, 1)
    scores = named(net, net.op("LOGISTIC", [features]), "scores")
    if metadata:
        net.model.metadata = [schema.MetadataT("TFLITE_METADATA", len(net.model.buffers))]
        net.model.buffers.append(schema.BufferT(np.frombuffer(metadata, np.uint8)))
    return signed(net, net.op("ROUND", [wide]), scores)


def test_a_cut_drops_the_tail_with_its_weights_and_keeps_the_signature():
    content, image = with_a_tail(), np.ones((1, 4, 4, 4), np.float32)

    repair = glfuse.fix(content, cut_at=["scores", "features"], **ON_GL)

    results = served(repair.content, image)
    assert (sorted(results), repair.unrepaired) == (["features", "result1"], ())
    np.testing.assert_array_equal(results["result1"], served(content, image)["result1"])
    np.testing.assert_allclose(1 / (1 + np.exp(-results["features"])), results["result1"], 1e-5)
    assert len(repair.content) < len(content) / 4
    assert "drops 2 operators" in repair.notes[0]


@pytest.mark.parametrize(
    ("name", "complaint"),
    [("faetures", "the nearest are 'features'"), ("x", "it is an input"), ("t1", "a constant")],
)
def test_a_cut_needs_a_tensor_that_is_computed(name, complaint):
    with pytest.raises(glfuse.InputError, match=complaint):
        glfuse.fix(with_a_tail(), cut_at=name, **ON_GL)


def metadata_of(outputs):
    """A model with one subgraph, which describes one input and some outputs by a name each."""
    builder = flatbuffers.Builder(0)

    def table(fields):
        builder.StartObject(9)
        for number, offset in fields.items():
            builder.PrependUOffsetTRelativeSlot(number, offset, 0)
        return builder.EndObject()

    def vector(entries):
        builder.StartVector(4, len(entries), 4)
        for entry in entries:
            builder.PrependUOffsetTRelative(entry)
        return builder.EndVector()

    def tensors(count):
        return vector([table({0: builder.CreateString("name")}) for _ in range(count)])

    builder.Finish(table({3: vector([table({2: tensors(1), 3: tensors(outputs)})])}))
    return bytes(builder.Output())


def test_after_a_cut_the_metadata_has_a_blank_entry_for_each_output():
    def entries(table, field):
        offset = table.Offset(4 + 2 * field)
        places = (table.Vector(offset) + 4 * n for n in range(table.VectorLen(offset)))
        return [Table(table.Bytes, table.Indirect(place)) for place in places]

    content = with_a_tail(metadata_of(outputs=3))
    root = unpack(glfuse.fix(content, cut_at=["scores", "features"], **ON_GL).content)

    data = bytes(root.buffers[root.metadata[0].buffer].data)
    (subgraph,) = entries(Table(data, int.from_bytes(data[:4], "little")), 3)
    are_named = [[bool(entry.Offset(4)) for entry in entries(subgraph, field)] for field in (2, 3)]
    assert are_named == [[True], [False, False]]


def test_nhwc_takes_samples_in_the_old_layout_and_leaves_no_transpose():
    net = Network()
    x = net.binary("MUL", net.input((1, 3, 4, 6), name="x"), net.weights((3, 1, 1), 1))
    y = net.transpose(net.convolution(net.transpose(x, 0, 2, 3, 1), 5, 3), 0, 3, 1, 2)
    content = signed(net, named(net, net.op("LOGISTIC", [y]), "y"))
    image = net.rng.random((1, 3, 4, 6), np.float32)

    repair = glfuse.fix(content, nhwc=True, inputs=[image], **ON_GL)

    result = served(repair.content, image.transpose(0, 2, 3, 1).copy())["result0"]
    np.testing.assert_allclose(
        result, served(content, image)["result0"].transpose(0, 2, 3, 1), 1e-5
    )
    assert (repair.unrepaired, repair.dispatches[1] <= 2) == ((), True)
    assert "'x' is now [1, 4, 6, 3], not [1, 3, 4, 6]; the output 'y'" in repair.notes[0]


def test_nhwc_says_so_if_it_finds_nothing_to_change():
    net = Network()
    content = net.build(net.convolution(net.input((1, 3, 4, 4)), 4, 1))
    repair = glfuse.fix(content, nhwc=True, **ON_GL)
    assert (repair.content, "none changed" in repair.notes[0]) == (content, True)
