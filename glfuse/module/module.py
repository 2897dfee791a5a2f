"""Every signature and subgraph of a file, with its weights as they are stored."""

from copy import copy
from dataclasses import dataclass, replace
from typing import Any

from ai_edge_litert import schema_py_generated as schema

from glfuse.base.errors import InputError
from glfuse.base.files import Content
from glfuse.module.tables import text


@dataclass(frozen=True, eq=False)
class Module:
    """It never changes. An edit makes another, which shares all weights and most tables."""

    root: Any  # the schema's model, as objects; its buffers are views of `source`
    source: Content = b""  # the file that it stems from, whose attached files it keeps
    subgraph: int = 0  # the one that is imported, run and edited

    @property
    def graph(self) -> Any:
        return self.root.subgraphs[self.subgraph]

    @property
    def signatures(self) -> dict[str, int]:
        """The subgraph of each."""
        definitions = self.root.signatureDefs or ()
        return {text(entry.signatureKey): int(entry.subgraphIndex) for entry in definitions}

    def at(self, signature: str | None) -> "Module":
        known = self.signatures
        if signature is not None and signature not in known:
            choices = ", ".join(map(repr, known)) or "none"
            raise InputError(f"there is no signature {signature!r}; the model has {choices}")
        return replace(self, subgraph=0 if signature is None else known[signature])

    @property
    def signature_tables(self) -> list[Any]:
        """Those of its subgraph."""
        definitions = self.root.signatureDefs or ()
        return [entry for entry in definitions if entry.subgraphIndex == self.subgraph]

    def copied(self) -> "Module":
        """For an edit. It may change the root, the signatures, and all of its subgraph."""
        root, graph = copy(self.root), copy(self.graph)
        graph.tensors = list(map(copy, graph.tensors or ()))
        graph.operators = list(map(copy, graph.operators or ()))
        root.subgraphs = [graph if old is self.graph else old for old in root.subgraphs]
        root.buffers = list(root.buffers or [schema.BufferT()])
        root.operatorCodes = list(root.operatorCodes or ())
        root.signatureDefs = list(map(_copied_signature, root.signatureDefs or ())) or None
        return replace(self, root=root)


def _copied_signature(table: Any) -> Any:
    signature = copy(table)
    signature.inputs = list(map(copy, table.inputs or ()))
    signature.outputs = list(map(copy, table.outputs or ()))
    return signature
