"""Reads a .tflite file as a module. No weight is copied."""

from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from glfuse.base.errors import InputError, require
from glfuse.base.files import Content
from glfuse.base.limits import MAX_NODES, require_count
from glfuse.ir.layout import Array
from glfuse.module.module import Module
from glfuse.module.tables import DAMAGE, IDENTIFIER

_TENSORS_PER_NODE = 4


def read_module(content: Content) -> Module:
    require(content[4:8] == IDENTIFIER, "this is not a .tflite file: it lacks the TFL3 identifier")
    try:
        _require_modest(schema.Model.GetRootAs(content, 0))
        root = schema.ModelT.InitFromPackedBuf(content, 0)
    except InputError:
        raise
    except DAMAGE:
        raise InputError("the file is truncated or damaged: it points past its end") from None
    for buffer in root.buffers or ():
        if buffer.offset > 1:
            buffer.data = _after_flatbuffer(content, buffer.offset, buffer.size)
            buffer.offset = buffer.size = 0
    for operator in (table for graph in root.subgraphs or () for table in graph.operators or ()):
        if (offset := operator.largeCustomOptionsOffset) > 1:
            size = operator.largeCustomOptionsSize
            operator.customOptions = _after_flatbuffer(content, offset, size)
            operator.largeCustomOptionsOffset = operator.largeCustomOptionsSize = 0
    return Module(root, content)


def _after_flatbuffer(content: Content, offset: int, size: int) -> Array:
    """Large models keep data there."""
    require(offset + size <= len(content), "the file is truncated: a buffer lies past its end")
    return np.frombuffer(content, np.uint8, size, offset)


def _require_modest(model: Any) -> None:
    """Count before unpacking: lists can share their entries, so a small file can name millions."""
    require_count(model.SubgraphsLength(), "subgraphs", MAX_NODES)
    subgraphs = [model.Subgraphs(index) for index in range(model.SubgraphsLength())]
    operators = sum(subgraph.OperatorsLength() for subgraph in subgraphs)
    tensors = sum(subgraph.TensorsLength() for subgraph in subgraphs)
    require_count(max(operators, model.OperatorCodesLength()), "operators", MAX_NODES)
    require_count(max(tensors, model.BuffersLength()), "tensors", _TENSORS_PER_NODE * MAX_NODES)
