"""Modules that another program can run with no further instructions."""

from ai_edge_litert import schema_py_generated as schema

from glfuse.ir.model import Model
from glfuse.module.module import Module
from glfuse.module.pruning import by_itself
from glfuse.module.tables import integers, make_copy


def standalone(module: Module, model: Model, keeps_signatures: bool = False) -> Module:
    """Its subgraph comes first, with the shapes that it was imported for.

    Signatures go, since they would put the inputs and outputs in another order. So do the
    subgraphs of other signatures, whose faults would be taken for this one's.
    """
    tensors, inputs = module.graph.tensors, [x for x in model.graph.inputs if x.has_values]
    is_resized = any(integers(tensors[x.index].shape) != x.file_shape for x in inputs)
    is_one_of_several = {module.subgraph, *module.signatures.values()} != {0}
    if not (is_resized or is_one_of_several or (module.signatures and not keeps_signatures)):
        return module
    module = module.copied()
    written = (tensor for operator in model.file_operators for tensor in operator.outputs)
    for tensor in (*inputs, *written) if is_resized else ():
        if tensor.index is not None and tensor.has_values:
            module.graph.tensors[tensor.index].shape = list(tensor.file_shape)
    return by_itself(module)


def trivial_module() -> Module:
    """One copy of a float32[1,2,2,4], which any engine should run."""
    tensors = [schema.TensorT([1, 2, 2, 4], name=name) for name in (b"input", b"output")]
    graph = schema.SubGraphT(tensors, [0], [1], [schema.OperatorT(inputs=[0], outputs=[1])])
    root = schema.ModelT(3, [], [graph], buffers=[schema.BufferT()])
    make_copy(root, graph, graph.operators[0], "SUB")
    return Module(root)
