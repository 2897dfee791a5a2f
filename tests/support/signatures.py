"""Files with several signatures."""

from ai_edge_litert import schema_py_generated as schema

from tests.support.files import pack, unpack


def with_signatures(**contents):
    """Each model's subgraph becomes a signature, whose edges are `NAME_in0`, `NAME_out0`, ...

    A signature lists them backwards, since converters do not keep the subgraph's order either.
    """
    root = schema.ModelT(3, [], [], buffers=[], signatureDefs=[])
    for name, content in contents.items():
        model = unpack(content)
        (graph,) = model.subgraphs
        for tensor in graph.tensors:
            tensor.buffer += len(root.buffers) if tensor.buffer else 0
        for operator in graph.operators:
            operator.opcodeIndex += len(root.operatorCodes)
        inputs, outputs = (
            [schema.TensorMapT(f"{name}_{side}{n}", int(i)) for n, i in enumerate(indices)][::-1]
            for side, indices in (("in", graph.inputs), ("out", graph.outputs))
        )
        root.signatureDefs.append(schema.SignatureDefT(inputs, outputs, name, len(root.subgraphs)))
        root.subgraphs.append(graph)
        root.buffers += model.buffers
        root.operatorCodes += model.operatorCodes
    return pack(root)
