"""A model as a file that another program can run with no further instructions."""

from glfuse.editing import flatbuffer
from glfuse.editing.pruning import drop_other_signatures
from glfuse.importers import ModelFile
from glfuse.ir.model import Model


def standalone(file: ModelFile, model: Model, keeps_signatures: bool = False) -> bytes:
    """Its subgraph comes first, with the shapes that it was imported for.

    Signatures go, since they would put the inputs and outputs in another order. So do the
    subgraphs of other signatures, whose faults would be taken for this one's.
    """
    is_resized = [t.shape for t in file.reader.inputs] != [t.shape for t in model.graph.inputs]
    has_signatures = flatbuffer.has_signatures(file.content)
    is_one_of_several = file.signature or file.has_other_signatures
    if not (is_resized or is_one_of_several or (has_signatures and not keeps_signatures)):
        return file.content
    root = flatbuffer.unpack(file.content)
    graph = flatbuffer.subgraph_of(root, file.signature)
    place = root.subgraphs.index(graph)
    root.subgraphs[0], root.subgraphs[place] = graph, root.subgraphs[0]
    root.signatureDefs = None
    if file.has_other_signatures:
        drop_other_signatures(root)
    written = (tensor for operator in model.file_operators for tensor in operator.outputs)
    for tensor in (*model.graph.inputs, *written) if is_resized else ():
        if tensor.index is not None and tensor.has_values:
            graph.tensors[tensor.index].shape = list(tensor.file_shape)
    return flatbuffer.pack(root)
