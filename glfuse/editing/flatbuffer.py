"""Unpacks a .tflite file for editing, and packs it again with everything else kept."""

import io
import zipfile
from collections.abc import Iterable, Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from glfuse.importers.tflite.container import IDENTIFIER, integers, text

COPIES = {"SUB": 0, "ADD": 0, "MUL": 1, "DIV": 1}  # with the second operand that changes nothing

_ALIGNMENT = 16  # of constants: the schema asks for it, and its generated writer leaves it out


def unpack(content: bytes) -> Any:
    model = schema.ModelT.InitFromPackedBuf(content, 0)
    for buffer in model.buffers or ():
        if buffer.offset > 1:  # data kept after the flatbuffer would move, so it is taken in
            buffer.data = np.frombuffer(content, np.uint8, buffer.size, buffer.offset)
            buffer.offset = buffer.size = 0
    for operator in (own for graph in model.subgraphs or () for own in graph.operators or ()):
        if (offset := operator.largeCustomOptionsOffset) > 1:
            size = operator.largeCustomOptionsSize
            operator.customOptions = np.frombuffer(content, np.uint8, size, offset)
            operator.largeCustomOptionsOffset = operator.largeCustomOptionsSize = 0
    return model


def has_signatures(content: bytes) -> bool:
    return bool(schema.Model.GetRootAs(content, 0).SignatureDefsLength())


def subgraph_of(model: Any, signature: str | None) -> Any:
    indices = (
        s.subgraphIndex for s in model.signatureDefs or () if text(s.signatureKey) == signature
    )
    return model.subgraphs[next(indices, 0)]


def code_of(root: Any, name: str) -> int:
    """The index of a builtin's first version among the file's codes, to which it may be added."""
    code, codes = getattr(schema.BuiltinOperator, name), root.operatorCodes
    for index, entry in enumerate(codes):
        if (max(entry.builtinCode, entry.deprecatedBuiltinCode), entry.version) == (code, 1):
            return index
    codes.append(schema.OperatorCodeT(min(code, 127), None, 1, code))
    return len(codes) - 1


def drop_unread_constants(root: Any, graph: Any, candidates: Iterable[int]) -> None:
    """Those of these tensors that nothing reads any more lose their data, and keep their index."""
    read = {index for operator in graph.operators for index in integers(operator.inputs)}
    freed = set()
    for index in set(candidates) - read - {-1, *integers(graph.outputs)}:
        tensor = graph.tensors[index]
        freed.add(tensor.buffer)
        tensor.buffer, tensor.sparsity = 0, None
    freed -= {tensor.buffer for own in root.subgraphs for tensor in own.tensors or ()}
    for index in freed - {entry.buffer for entry in root.metadata or ()}:
        root.buffers[index] = schema.BufferT()


def make_copy(root: Any, graph: Any, operator: Any, name: str) -> None:
    """Turn an operator into one of `COPIES`, which gives its first operand back."""
    value = np.array([COPIES[name]], np.float32)
    operator.inputs = [operator.inputs[0], len(graph.tensors)]
    graph.tensors.append(schema.TensorT([1], 0, len(root.buffers), f"glfuse_{len(graph.tensors)}"))
    root.buffers.append(schema.BufferT(value.view(np.uint8)))
    operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{name.title()}Options")
    operator.builtinOptions = getattr(schema, f"{name.title()}OptionsT")()
    operator.opcodeIndex, code = len(root.operatorCodes), getattr(schema.BuiltinOperator, name)
    root.operatorCodes.append(schema.OperatorCodeT(code, None, 1, code))


def trivial_model() -> bytes:
    """One copy of a float32[1,2,2,4], which any engine should run."""
    tensors = [schema.TensorT([1, 2, 2, 4], name=name) for name in ("input", "output")]
    graph = schema.SubGraphT(tensors, [0], [1], [schema.OperatorT(inputs=[0], outputs=[1])])
    root = schema.ModelT(3, [], [graph], buffers=[schema.BufferT()])
    make_copy(root, graph, graph.operators[0], "SUB")
    return pack(root)


class _AlignedBuilder(flatbuffers.Builder):  # type: ignore[misc]
    def CreateNumpyVector(self, x: Any) -> Any:  # noqa: N802
        if x.dtype == np.uint8:
            self.Prep(_ALIGNMENT, x.size)
        return super().CreateNumpyVector(x)


def pack(model: Any, appended: Sequence[tuple[zipfile.ZipInfo, bytes]] = ()) -> bytes:
    # A builder that is too small doubles, and holds the weights three times over meanwhile.
    weights = sum(len(own.data) for own in model.buffers or () if own.data is not None)
    builder = _AlignedBuilder(min(weights + weights // 8 + 1024, _AlignedBuilder.MAX_BUFFER_SIZE))
    builder.Finish(model.Pack(builder), file_identifier=IDENTIFIER)
    stream = io.BytesIO(memoryview(builder.Bytes)[builder.Head() :])
    if appended:
        stream.seek(0, io.SEEK_END)
        with zipfile.ZipFile(stream, "w") as archive:
            for member, data in appended:
                archive.writestr(member, data)
    return stream.getvalue()


def appended_files(content: bytes) -> list[tuple[zipfile.ZipInfo, bytes]]:
    """Labels and the like, which the metadata tools store as a zip archive after the model."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return [(member, archive.read(member)) for member in archive.infolist()]
    except zipfile.BadZipFile:
        return []
