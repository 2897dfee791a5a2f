"""XLA's gather: its attributes, their validation, and the shape that they give."""

from collections.abc import Sequence
from dataclasses import dataclass

from glfuse.base.errors import require
from glfuse.ir.layout import Shape
from glfuse.ir.ops import Op
from glfuse.ir.tensor import Tensor


@dataclass(frozen=True)
class Gather(Op):
    """Cuts one slice from the operand for each index vector. Starts are clamped."""

    offset_dims: Shape
    collapsed_slice_dims: Shape
    start_index_map: Shape
    index_vector_dim: int
    slice_sizes: Shape
    operand_batching_dims: Shape = ()
    start_indices_batching_dims: Shape = ()

    @classmethod
    def along(cls, shape: Shape, axis: int, index_rank: int, batched: int = 0) -> "Gather":
        """NumPy's `take`; the first `batched` axes of the operand and the indices are paired."""
        picked, batch = index_rank - batched, tuple(range(batched))
        offsets = (*range(batched, axis), *range(axis + picked, len(shape) - 1 + picked))
        sizes = tuple(
            min(n, 1) if a < batched else 1 if a == axis else n for a, n in enumerate(shape)
        )
        return cls(offsets, (axis,), (axis,), index_rank, sizes, batch, batch)

    @classmethod
    def in_lines(cls, shape: Shape, axis: int) -> "Gather":
        """NumPy's `take_along_axis`."""
        others = tuple(a for a in range(len(shape)) if a != axis)
        return cls((), (axis,), (axis,), len(shape), (1,) * len(shape), others, others)

    @property
    def kept_dims(self) -> list[int]:
        """The operand dimension that each offset dimension runs along."""
        dropped = {*self.collapsed_slice_dims, *self.operand_batching_dims}
        return [dim for dim in range(len(self.slice_sizes)) if dim not in dropped]

    def validate(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        shape = self.output_shape(*inputs)
        require(outputs[0].shape == shape, f"it gives {list(shape)}, not {outputs[0].describe()}")

    def output_shape(self, operand: Tensor, indices: Tensor) -> Shape:
        vector_dim = self.index_vector_dim
        require(
            indices.value_dtype.kind in "iu",
            f"the indices must be integers, not {indices.describe()}",
        )
        require(
            0 <= vector_dim <= indices.rank,
            f"index_vector_dim is {vector_dim}, outside [0, {indices.rank}]",
        )
        batch = [size for dim, size in enumerate(indices.shape) if dim != vector_dim]
        rank = len(self.offset_dims) + len(batch)
        self._require_dimensions("offset_dims", rank, "output", ascending=True)
        components = (*indices.shape, 1)[vector_dim]
        require(
            len(self.start_index_map) == components,
            f"start_index_map has {len(self.start_index_map)} entries, but dimension "
            f"index_vector_dim={vector_dim} of the indices has size {components}",
        )
        self._require_dimensions("start_index_map", operand.rank, "operand")
        self._require_slices(operand)
        self._require_batching(operand, indices)
        counts = map(len, (self.offset_dims, self.collapsed_slice_dims, self.operand_batching_dims))
        offset, collapsed, batching = counts
        require(
            offset + collapsed + batching == operand.rank,
            f"{offset} offset_dims, {collapsed} collapsed_slice_dims and {batching} "
            f"operand_batching_dims do not add up to the operand's rank, {operand.rank}",
        )
        offsets, batches = (self.slice_sizes[dim] for dim in self.kept_dims), iter(batch)
        return tuple(next(offsets if dim in self.offset_dims else batches) for dim in range(rank))

    def _require_slices(self, operand: Tensor) -> None:
        self._require_dimensions("collapsed_slice_dims", operand.rank, "operand", ascending=True)
        require(
            len(self.slice_sizes) == operand.rank,
            f"slice_sizes has {len(self.slice_sizes)} entries, but the operand has rank "
            f"{operand.rank}",
        )
        for dim, (size, most) in enumerate(zip(self.slice_sizes, operand.shape, strict=True)):
            require(0 <= size <= most, f"entry {dim} of slice_sizes is {size}, outside [0, {most}]")
            require(
                size == 1 or dim not in self.collapsed_slice_dims,
                f"collapsed_slice_dims holds {dim}, whose slice size is {size}, not 1",
            )

    def _require_batching(self, operand: Tensor, indices: Tensor) -> None:
        ours, theirs = self.operand_batching_dims, self.start_indices_batching_dims
        require(
            len(ours) == len(theirs),
            f"operand_batching_dims has {len(ours)} entries, but start_indices_batching_dims "
            f"has {len(theirs)}",
        )
        self._require_dimensions("operand_batching_dims", operand.rank, "operand")
        self._require_dimensions("start_indices_batching_dims", indices.rank, "indices")
        for dim, paired in zip(ours, theirs, strict=True):
            holds = f"operand_batching_dims holds {dim}"
            for other in ("collapsed_slice_dims", "start_index_map"):
                require(dim not in getattr(self, other), f"{holds}, which is also in {other}")
            size = self.slice_sizes[dim]
            require(size <= 1, f"{holds}, whose slice size is {size}, above 1")
            require(
                paired != self.index_vector_dim,
                f"start_indices_batching_dims holds {paired}, which is index_vector_dim",
            )
            require(
                operand.shape[dim] == indices.shape[paired],
                f"{holds}, of size {operand.shape[dim]}, but start_indices_batching_dims pairs "
                f"it with {paired}, of size {indices.shape[paired]}",
            )

    def _require_dimensions(self, name: str, rank: int, of: str, ascending: bool = False) -> None:
        dims: Shape = getattr(self, name)
        for entry, dim in enumerate(dims):
            require(
                0 <= dim < rank,
                f"entry {entry} of {name} is {dim}, outside the {of} dimensions [0, {rank})",
            )
            require(dim not in dims[:entry], f"{name} repeats {dim}: {list(dims)}")
        require(not ascending or list(dims) == sorted(dims), f"{name} is not sorted: {list(dims)}")
