"""A model as a file that another program can run with no further instructions."""

from glfuse.editing import flatbuffer
from glfuse.importers import ModelFile
from glfuse.ir.model import Model


def standalone(file: ModelFile, model: Model, keeps_signatures: bool = False) -> bytes:
    """Its subgraph comes first, with the shapes that it was imported for.

    Signatures go, since they would put the inputs and outputs in another order.
    """
    is_resized = [t.shape for t in file.reader.inputs] != [t.shape for t in model.graph.inputs]
    has_signatures = flatbuffer.has_signatures(file.content)
    if not (is_resized or file.signature or (has_signatures and not keeps_signatures)):
        return file.content
    root = flatbuffer.unpack(file.content)
    graph = flatbuffer.subgraph_of(root, file.signature)
    place = root.subgraphs.index(graph)
    root.subgraphs[0], root.subgraphs[place] = graph, root.subgraphs[0]
    root.signatureDefs = None
    written = (tensor for operator in model.file_operators for tensor in operator.outputs)
    for tensor in (*model.graph.inputs, *written) if is_resized else ():
        if tensor.index is not None and tensor.has_values:
            graph.tensors[tensor.index].shape = list(tensor.file_shape)
    return flatbuffer.pack(root)
