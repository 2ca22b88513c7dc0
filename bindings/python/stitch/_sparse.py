"""Sparse matrices of nodes, and how runs turn them into those of SciPy."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, overload

import numpy as np

from . import _core, _trees
from ._complex import Complex
from ._convert import DTYPES, Array, Shape, integer, require, shape_of, sizes_of, to_array
from ._errors import DTypeError, GraphError, ShapeError
from ._graph import Extent, Graph, Operand, Value, apply, as_value, build, nodes_of, wrap

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

Triangles: TypeAlias = Literal["both", "lower", "upper"]

# In the order of the constants of C++.
_TRIANGLES = "both", "lower", "upper"


def _scipy() -> ModuleType:
    try:
        import scipy.sparse
    except ImportError as error:
        raise ImportError(
            "a SparseValue comes back from a run as a matrix of SciPy, which is not installed; "
            "run `pip install scipy`, or fetch its `values`"
        ) from error
    return scipy.sparse


def _frozen(indices: Array, dtype: DTypeLike) -> Array:
    """A copy that nobody can make writable again, so that results can share it."""
    return np.frombuffer(np.asarray(indices, dtype).tobytes(), dtype)


def _require_inside(rows: Array, columns: Array, shape: Shape) -> None:
    if len(rows) != len(columns):
        raise ShapeError(f"a sparse matrix has {len(rows)} rows for {len(columns)} columns")
    for what, indices, size in zip(("row", "column"), (rows, columns), shape, strict=True):
        if len(indices) > 0 and not 0 <= indices.min() <= indices.max() < size:
            wrong = indices.min() if indices.min() < 0 else indices.max()
            raise ShapeError(f"a sparse matrix of shape {shape} has an entry in {what} {wrong}")


class _FixedPattern:
    """The places of a matrix's entries. Called with the values, it gives the matrix."""

    def __init__(self, rows: Array, columns: Array, shape: Shape) -> None:
        self.rows, self.columns, self.shape = rows, columns, shape
        self._template: Any = None

    def __call__(self, parts: Sequence[Any]) -> Any:
        (values,) = parts
        if isinstance(values, Value):
            return SparseValue._of(self, [values], self.shape)
        if len(values) != len(self.rows):
            raise ShapeError(
                f"a sparse matrix has {len(values)} values for {len(self.rows)} entries"
            )
        if self._template is None:
            if not self._is_sorted():
                return _scipy().csr_array((values, (self.rows, self.columns)), shape=self.shape)
            self._template = self._compressed(values)
        # A shallow copy shares the index arrays, and skips the checks of SciPy's constructor.
        matrix = copy.copy(self._template)
        matrix.data = values
        return matrix

    def _is_sorted(self) -> bool:
        """Whether the entries are in the order of a CSR matrix, with none repeated."""
        rows, columns = self.rows, self.columns
        is_further_right = (rows[1:] == rows[:-1]) & (columns[1:] > columns[:-1])
        return bool(np.all(is_further_right | (rows[1:] > rows[:-1])))

    def _compressed(self, values: Array) -> Any:
        height, width = sizes_of(self.shape)
        # SciPy's solvers take only 32-bit indices.
        dtype = np.int32 if max(height, width, len(values)) < 2**31 else np.int64
        starts = np.searchsorted(self.rows, np.arange(height + 1))
        arrays = values, _frozen(self.columns, dtype), _frozen(starts, dtype)
        matrix = _scipy().csr_array(arrays, shape=self.shape)
        matrix.has_canonical_format = True
        matrix.data = None  # The session may use that memory again.
        return matrix

    # A traced function keeps each distinct nesting of its results.
    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, _FixedPattern)
            and self.shape == other.shape
            and np.array_equal(self.rows, other.rows)
            and np.array_equal(self.columns, other.columns)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _copied_pattern, (self.rows, self.columns, self.shape)


def _copied_pattern(rows: Array, columns: Array, shape: Shape) -> _FixedPattern:
    return _FixedPattern(_frozen(rows, np.int64), _frozen(columns, np.int64), shape)


def _are_equal(held: Array, found: Array) -> bool:
    # A session that has skipped a step gives the same memory again, which it never writes to while
    # a result holds it.
    return _core.is_same_memory(held, found) or np.array_equal(held, found)


class _ComputedPattern:
    """Called with the values, rows, columns and shape of a run, it gives the matrix."""

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        self._last: _FixedPattern | None = None

    def __call__(self, parts: Sequence[Any]) -> Any:
        values, rows, columns, sizes = parts
        if isinstance(values, Value):
            return SparseValue._of(_ComputedPattern(self._shape), list(parts), self._shape)
        shape, last = tuple(sizes.tolist()), self._last
        if (
            last is None
            or last.shape != shape
            or not _are_equal(last.rows, rows)
            or not _are_equal(last.columns, columns)
        ):
            _require_inside(rows, columns, shape)
            last = self._last = _FixedPattern(rows, columns, shape)
        return last([values])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ComputedPattern) and self._shape == other._shape

    def __reduce__(self) -> tuple[Any, ...]:
        return _ComputedPattern, (self._shape,)


class SparseValue(_trees.Composite):
    """A matrix whose entry (rows[k], columns[k]) is element k of the node `values`.

    A run gives it as a `scipy.sparse.csr_array`, whose arrays are read-only; `copy()` that to
    change it. Its product with a vector or a dense matrix, `matrix @ x`, is a node.
    """

    __array_ufunc__ = None

    def __init__(
        self,
        rows: ArrayLike | Value,
        columns: ArrayLike | Value,
        values: Value,
        shape: Sequence[Extent],
    ) -> None:
        """Entries may come in any order, and repeated ones add up.

        The indices and the two sizes may be int64 nodes, for a pattern that only a run knows.
        """
        graph = require(values, Value, "the values").graph
        if values.dtype.kind != "f":
            raise DTypeError(f"the values of a sparse matrix must be floats, but are {values!r}")
        if not isinstance(shape, Sequence) or len(shape) != 2:
            raise ShapeError(f"the shape of a sparse matrix is (rows, columns), not {shape!r}")
        self._shape = tuple(
            None if isinstance(size, Value) else integer(size, "a size", 0) for size in shape
        )
        indices = [_indices(rows, "the rows"), _indices(columns, "the columns")]
        shapes = [each.shape for each in (*indices, values)]
        if any(len(each) != 1 for each in shapes) or len({*shapes} - {(None,)}) > 1:
            raise ShapeError(
                f"the rows, columns and values must be vectors of one length, but are {shapes}"
            )
        self._pattern: _FixedPattern | _ComputedPattern
        rows, columns = indices
        if isinstance(rows, Value) or isinstance(columns, Value) or None in self._shape:
            sizes = [as_value(graph, size, DTYPES["int64"]) for size in shape]
            stacked = apply("stack", sizes, 0)
            self._pattern = _ComputedPattern(self._shape)
            self._parts = [values, as_value(graph, rows), as_value(graph, columns), stacked]
        else:
            _require_inside(rows, columns, self._shape)
            self._pattern, self._parts = _copied_pattern(rows, columns, self._shape), [values]

    @classmethod
    def from_scipy(cls, graph: Graph, matrix: Any, dtype: DTypeLike = "float64") -> SparseValue:
        """A constant of `graph` that holds a copy of one of SciPy's sparse matrices."""
        if not _scipy().issparse(matrix) or matrix.ndim != 2:
            raise TypeError(f"the matrix must be a sparse one of SciPy, not {matrix!r}")
        entries = matrix.tocoo()
        values = require(graph, Graph, "the graph").constant(entries.data, dtype)
        return cls(entries.row, entries.col, values, entries.shape)

    @classmethod
    def _of(
        cls, pattern: _FixedPattern | _ComputedPattern, parts: list[Value], shape: Shape
    ) -> SparseValue:
        matrix = cls.__new__(cls)
        matrix._pattern, matrix._parts, matrix._shape = pattern, parts, shape
        return matrix

    def _split(self) -> tuple[_FixedPattern | _ComputedPattern, list[Value]]:
        return self._pattern, self._parts

    @property
    def values(self) -> Value:
        """The vector of entries. It is a node like any other, and can be differentiated."""
        return self._parts[0]

    @property
    def shape(self) -> Shape:
        """The numbers of rows and columns, with None for one that only a run knows."""
        return self._shape

    @property
    def has_fixed_pattern(self) -> bool:
        """False if the pattern depends on a placeholder or a variable, or on a dynamic size."""
        return isinstance(self._pattern, _FixedPattern)

    @property
    def rows(self) -> Array:
        """The row of each entry, as a read-only int64 array. The pattern must be fixed."""
        return self._fixed().rows

    @property
    def columns(self) -> Array:
        """The column of each entry, likewise."""
        return self._fixed().columns

    def _fixed(self) -> _FixedPattern:
        if not isinstance(self._pattern, _FixedPattern):
            raise GraphError(
                "only a run knows the pattern of this matrix, since it depends on data or on a "
                "dynamic size; use session.run(matrix).tocoo(), or make the indices constants"
            )
        return self._pattern

    @overload
    def __matmul__(self, dense: Complex) -> Complex: ...
    @overload
    def __matmul__(self, dense: Operand) -> Value: ...
    def __matmul__(self, dense: Any) -> Any:
        if isinstance(dense, Complex):
            return dense.map_parts(lambda part: self @ part)
        graph, pattern = self.values.graph, self._pattern
        arrays = [pattern.rows, pattern.columns] if isinstance(pattern, _FixedPattern) else []
        nodes = [part._node for part in self._parts]
        operand = as_value(graph, dense, self.values.dtype)._node
        return build(graph, "sparse_matmul", sizes_of(self._shape), arrays, nodes, operand)

    def __repr__(self) -> str:
        height, width = ("?" if size is None else size for size in self._shape)
        count = len(self.rows) if self.has_fixed_pattern else "?"
        return f"<SparseValue {self.values.dtype}[{height}, {width}] of {count} entries>"


def _indices(given: ArrayLike | Value, what: str) -> Array | Value:
    if not isinstance(given, Value):
        return to_array(given, DTYPES["int64"], what)
    if given.dtype.kind != "i":
        raise DTypeError(f"{what} must be int64, but are {given!r}")
    return given


def _listed(given: Value | Iterable[Value], what: str) -> list[Any]:
    return nodes_of([given] if isinstance(given, Value) else given, what)


def _triangles_number(triangles: Triangles) -> int:
    if triangles not in _TRIANGLES:
        raise ValueError(f"triangles must be 'both', 'lower' or 'upper', not {triangles!r}")
    return _TRIANGLES.index(triangles)


def _derivative(graph: Graph, name: str, *arguments: object) -> SparseValue:
    sizes, arrays, nodes = _core.apply_sparse(name, arguments)
    shape = shape_of(sizes)
    pattern = _FixedPattern(arrays[0], arrays[1], shape) if arrays else _ComputedPattern(shape)
    return SparseValue._of(pattern, wrap(graph, nodes), shape)


def sparse_hessian(
    cost: Value, parameters: Value | Iterable[Value], triangles: Triangles = "both"
) -> SparseValue:
    """The second derivatives of a scalar, over the elements of `parameters` in the order given.

    The pattern is found from the graph. It holds every entry that can be other than zero, and may
    hold a few more. "lower" and "upper" keep one triangle, with the diagonal.
    """
    graph, nodes = require(cost, Value, "the cost").graph, _listed(parameters, "the parameters")
    return _derivative(graph, "hessian", cost._node, nodes, _triangles_number(triangles))


def sparse_jacobian(output: Value, parameters: Value | Iterable[Value]) -> SparseValue:
    """The first derivatives, with a row for each element of `output`."""
    graph, nodes = require(output, Value, "the output").graph, _listed(parameters, "the parameters")
    return _derivative(graph, "jacobian", output._node, nodes)


def sparse_gauss_newton(
    outputs: Value | Iterable[Value],
    parameters: Value | Iterable[Value],
    weights: Operand | None = None,
    triangles: Triangles = "both",
) -> SparseValue:
    """The sum of J.T @ diag(w) @ J over `outputs`, where J is the Jacobian of one. J is not held.

    A list of outputs takes a list of weights. Each broadcasts to its output, and is 1 by default.
    """
    is_one = isinstance(outputs, Value)
    listed: list[Value] = [outputs] if isinstance(outputs, Value) else list(outputs)
    nodes = nodes_of(listed, "the outputs"), _listed(parameters, "the parameters")
    if not listed:
        raise GraphError("sparse_gauss_newton: needs at least one output")
    graph, given = listed[0].graph, [weights] if is_one else weights
    scales = []
    if weights is not None:
        if not isinstance(given, list | tuple) or len(given) != len(listed):
            raise TypeError(f"a list of {len(listed)} outputs takes a list of as many weights")
        scales = [as_value(graph, w, y.dtype)._node for w, y in zip(given, listed, strict=True)]
    return _derivative(graph, "gauss_newton", *nodes, scales, _triangles_number(triangles))
