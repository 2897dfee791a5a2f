"""A written model is right also where LiteRT's kernels share memory, as in an application."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from glfuse.importers import open_model
from glfuse.module.assembling import assemble
from glfuse.module.operators import Stored
from glfuse.module.source import Source
from glfuse.module.writer import write_module
from glfuse.selftest.builder import ModelBuilder, options
from tests.support.quirks import sketched


def reshaped(s, x, shape):
    return s.op("RESHAPE", [x, s.integers(shape)], shape)


def forked(s, between):
    """Only the tensor in the middle of those that share memory has two readers."""
    middle = between(s, s.unary("SIN", s.input((1, 2, 2, 3))))
    doubled = s.binary("MUL", reshaped(s, middle, (12,)), 2.0)
    return [s.unary("COS", doubled), s.unary("ABS", middle)]


def with_shared_memory(content, inputs):
    kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_content=content, experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], *inputs)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[1]["index"])


def written_again(content):
    file = open_model(content)
    model = file.operators()
    nodes = [Stored(operator).node() for operator in model.file_operators]
    return bytes(write_module(assemble(Source(file.module, model), nodes).module))


@pytest.mark.parametrize(
    "between",
    [lambda s, x: s.binary("ADD", x, 3.0), lambda s, x: reshaped(s, x, (4, 3))],
    ids=["in place", "view"],
)
def test_an_operand_whose_memory_is_still_needed_is_copied(between):
    case = sketched(lambda s: forked(s, between))
    right = case.reference_outputs()[1]
    assert not np.allclose(with_shared_memory(case.content, case.inputs), right)

    content = written_again(case.content)

    np.testing.assert_allclose(with_shared_memory(content, case.inputs), right, rtol=1e-5)
    assert written_again(content) == content


def test_a_quantized_operand_is_copied_too():
    builder, grid = ModelBuilder(), {"quantization": (1.0, 0)}

    def view(x, shape):
        return builder.op("RESHAPE", [x, builder.constant(shape, "int32")], shape, **grid)

    middle = view(builder.op("RELU", [builder.input((2, 6), "int8", **grid)], **grid), (3, 4))
    addends = [view(middle, (12,)), builder.constant([20] * 12, "int8", **grid)]
    moved = builder.op("ADD", addends, table=options("Add"), **grid)
    content = builder.build(*(builder.op("RELU", [x], **grid) for x in (moved, middle)))
    inputs = [np.arange(12, dtype=np.int8).reshape(2, 6)]

    before, after = (with_shared_memory(x, inputs) for x in (content, written_again(content)))

    assert (before.max(), after.max()) == (31, 11)


def test_nothing_is_copied_where_litert_counts_the_readers():
    case = sketched(lambda s: forked(s, lambda s, x: x))

    operators = open_model(written_again(case.content)).operators().file_operators

    assert "NEG" not in {operator.origin.name for operator in operators}
