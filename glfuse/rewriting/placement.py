"""Decides for each operator of the file: keep it, open it to the rules, or leave it to the CPU."""

from collections import ChainMap
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from glfuse.base.progress import Progress
from glfuse.ir import ops
from glfuse.ir.builder import Builder, substituted
from glfuse.ir.graph import Origin
from glfuse.ir.model import FileOperator
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import BOOL, FLOAT32, Tensor
from glfuse.module.operators import Stored
from glfuse.module.source import Source
from glfuse.rewriting import obstacles
from glfuse.rewriting.branches import with_both_branches
from glfuse.rewriting.forms import form_by, is_quantized, main_part
from glfuse.rewriting.nodes import readers_of
from glfuse.rewriting.rewriter import Rewriter
from glfuse.rewriting.rule import Surroundings
from glfuse.rewriting.rules import KEEPING_STEPS

_UNPACKERS = "DENSIFY", "DEQUANTIZE"
# A transpose beside one of these may pass through it, or vanish into it.
_TRANSPARENT = (
    *(ops.Concat, ops.Elementwise, ops.FullyConnected, ops.Pad, ops.Reduce),
    *(ops.Reshape, ops.Slice, ops.Softmax, ops.Transpose),
)


class Placement:
    """`blocked` are the operators that a target does not run as they are."""

    def __init__(
        self,
        source: Source,
        rewriter: Rewriter,
        blocked: Collection[Origin],
        barred: Mapping[Origin, str],
        progress: Progress,
    ) -> None:
        self.nodes: list[Operator] = []  # in floats, but for those that are `Stored`
        self.untouched: set[Operator] = set()  # the nodes of operators that need no change
        self.left: dict[Origin, str] = {}  # why each stays on the CPU
        self.unpackers: dict[Tensor, FileOperator] = {}  # those that stay, by their results
        self._source, self._rewriter, self._legality = source, rewriter, rewriter.legality
        self._barred = barred
        self._reals: dict[Tensor, Tensor] = {}  # what opened operators read in a tensor's place
        self._opened: dict[FileOperator, list[Operator]] = {}  # those that can be closed again
        operators = source.model.file_operators
        self._folded = {x for operator in operators if not operator.parts for x in operator.outputs}
        # MediaPipe's own operators run only among the very neighbours that they came with.
        taken = (operator for operator in operators if operator.origin not in blocked)
        has_patterns = any(map(source.is_custom, taken))
        for operator in progress(operators, "lowering"):
            is_blocked = operator.origin in blocked
            if source.has_effect(operator):
                self._leave(operator, obstacles.STATE)
            elif not operator.parts:
                self._note_unpacker(operator, is_blocked)
            elif is_blocked:
                self._place_blocked(operator)
            elif _is_transparent(operator) and not has_patterns:
                self.untouched.update(self._open(operator, operator))
            else:
                self.nodes.append(Stored(operator).node())

    def restored(self, nodes: Sequence[Operator], fatal: Collection[Origin]) -> list[Operator]:
        """An operator whose nodes no rule has touched is the file's again, if that is no worse."""
        present, forms = set(nodes), dict[Operator, list[Operator]]()
        for operator, opened in self._opened.items():
            if not present.issuperset(opened):
                continue
            if opened[0] not in self.untouched:
                blockers = [h for node in opened for h in self._legality.blockers(node)]
                if operator.origin in fatal or not blockers or any(h.is_fatal for h in blockers):
                    continue
                if not all(hazard.is_certain for hazard in blockers):
                    continue
                self.left[operator.origin] = obstacles.of_blockers(opened, self._legality) or ""
            forms |= {node: [] for node in opened} | {opened[-1]: [Stored(operator).node()]}
        return [new for node in nodes for new in forms.get(node, [node])]

    def _note_unpacker(self, operator: FileOperator, is_blocked: bool) -> None:
        operands = self._folded.intersection(operator.inputs)
        is_fed = operands <= self.unpackers.keys()
        if operator.origin.name in _UNPACKERS and is_fed and not is_blocked:
            self.unpackers[operator.outputs[0]] = operator

    def _leave(self, operator: FileOperator, reason: str) -> None:
        self.left[operator.origin] = reason
        self.nodes.append(Stored(operator, has_effect=self._source.has_effect(operator)).node())

    def _place_blocked(self, operator: FileOperator) -> None:
        if reason := self._barred.get(operator.origin) or obstacles.in_file(operator, self._source):
            self._leave(operator, reason)
            return
        if kept := self._kept(operator):
            self.nodes += kept
            return
        opened = with_both_branches(operator)
        if reason := self._obstacle(opened):
            self._leave(operator, reason)
            return
        self._open(operator, opened)
        if self._masks(operator):  # dropped later, unless the CPU or the caller needs them
            self._leave(operator, "its booleans are needed as such, and the delegate has none")

    def _kept(self, operator: FileOperator) -> list[Operator] | None:
        """The file's operator with other operands, where that is all that it needs."""
        slots = enumerate(operator.inputs)
        constants = {slot: replace(x, index=None) for slot, x in slots if x and x in self._folded}
        node = Stored(operator).with_operands(constants).node()
        if constants and self._legality.takes(node) and not operator.inlined:
            self._rewriter.applied[operator.origin][node.label] = "stored the constants it reads"
            return [node]
        around, node = Surroundings({}, readers_of(()), ()), Stored(operator).node()
        is_among_floats = not self._reals.keys().isdisjoint(operator.inputs)
        for rule in KEEPING_STEPS if is_quantized(operator) and not is_among_floats else ():
            form = form_by(rule, node, around)
            steps = [new for new in form.nodes if new.label != "reshape"] if form else []
            if form and steps and all(map(self._legality.takes, steps)):
                self._rewriter.note(node, form)
                return form.nodes
        return None

    def _obstacle(self, operator: FileOperator) -> str | None:
        if reason := obstacles.in_kind(operator, self._source.model, self._legality):
            return reason
        reals: dict[Tensor, Tensor] = {}
        nodes, outputs = self._in_floats(operator, reals), operator.outputs
        if self._masks(operator):
            builder = Builder("trial", (operator.origin,), nodes)
            outputs = tuple(builder.cast(reals[x], FLOAT32) for x in outputs if x in reals)
        alone = Rewriter(outputs, self._legality)
        return obstacles.in_rewrite(operator, nodes, alone, self._source.model)

    def _open(self, operator: FileOperator, opened: FileOperator) -> list[Operator]:
        nodes = self._in_floats(opened, self._reals)
        self.nodes += nodes
        tensors = (*operator.inputs, *operator.outputs)
        if self._reals.keys().isdisjoint(tensors):
            self._opened[operator] = nodes
        return nodes

    def _masks(self, operator: FileOperator) -> bool:
        """Whether the booleans that it writes become masks."""
        writes_booleans = any(x.dtype == BOOL and x.data is None for x in operator.outputs)
        return writes_booleans and not self._legality.abilities.booleans

    def _in_floats(self, operator: FileOperator, reals: dict[Tensor, Tensor]) -> list[Operator]:
        """Its parts between a DEQUANTIZE and a QUANTIZE. Booleans that become masks get twins."""
        if _only_cuts(operator) and reals.keys().isdisjoint(operator.inputs):
            return _in_steps(operator)
        nodes = []
        for part in operator.parts:
            for tensor in part.inputs:
                if tensor.quantization and tensor.data is None and tensor not in reals:
                    reals[tensor] = _twin(tensor)
                    nodes.append(_conversion(tensor, reals[tensor], operator.origin))
            has_booleans = self._legality.abilities.booleans
            masks = (x for x in part.outputs if x.dtype == BOOL and not has_booleans)
            twins = {x: _twin(x) for x in (*masks, *(x for x in part.outputs if x.quantization))}
            plain = {x: _plain(x) for x in part.inputs if x in self._folded or _is_in_steps(x)}
            nodes.append(substituted(part, ChainMap(plain, twins, reals)))
            for tensor, twin in twins.items():
                if tensor.quantization:
                    nodes.append(_conversion(twin, tensor, operator.origin))
                if tensor.dtype == BOOL or _keeps_steps(operator, tensor):
                    reals[tensor] = twin
                elif tensor.dtype.itemsize > 1:  # the delegate cannot round to 16 bits, only clamp
                    reals[tensor], (low, high) = _twin(tensor), tensor.real_range
                    clamp = ops.Elementwise("clamp", {"low": low, "high": high})
                    nodes.append(Operator.of(clamp, [twin], reals[tensor], part))
        return nodes


def _computed(operator: FileOperator) -> list[Tensor]:
    return [x for x in (*operator.inputs, *operator.outputs) if x and x.data is None]


def _is_transparent(operator: FileOperator) -> bool:
    main = main_part(operator)
    if main is None or is_quantized(operator) or not isinstance(main.op, _TRANSPARENT):
        return False
    is_float = all(x.dtype == FLOAT32 for x in _computed(operator))
    return is_float and main.label not in ("cast", "copy", "select")


def _conversion(source: Tensor, target: Tensor, origin: Origin) -> Operator:
    return Operator("copy", (source,), (target,), (origin,), ops.Elementwise("copy"))


def _twin(tensor: Tensor) -> Tensor:
    return Tensor(f"{tensor.name}/real", tensor.shape, tensor.value_dtype)


def _is_in_steps(x: Tensor) -> bool:
    return x.data is not None and x.quantization is not None


def _plain(constant: Tensor) -> Tensor:
    return replace(constant, dtype=constant.value_dtype, quantization=None, index=None)


def _keeps_steps(operator: FileOperator, output: Tensor) -> bool:
    """Whether it only moves values that are rounded as its output would round them."""
    grids = {tensor.quantization for tensor in _computed(operator)}
    return grids == {output.quantization} and all(
        isinstance(part.op, ops.Reshape | ops.Transpose | ops.Slice | ops.Tile)
        for part in operator.parts
    )


def _only_cuts(operator: FileOperator) -> bool:
    """Whether it slices, repeats or reshapes 8-bit values, which need not become floats."""
    result = operator.outputs[0]
    cuts = all(isinstance(part.op, ops.Reshape | ops.Slice | ops.Tile) for part in operator.parts)
    is_narrow = bool(result.quantization) and result.dtype.itemsize == 1
    return is_narrow and cuts and _keeps_steps(operator, result)


def _in_steps(operator: FileOperator) -> list[Operator]:
    like = operator.outputs[0]
    inner = {
        part.output: replace(part.output, dtype=like.dtype, quantization=like.quantization)
        for part in operator.parts
        if part.output not in operator.outputs
    }
    return [substituted(part, inner) for part in operator.parts]
