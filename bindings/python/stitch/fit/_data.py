"""Events and histograms."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np

from .. import _core
from .._convert import DTYPES, Floats, integer, require, require_each, to_array, to_vector
from .._errors import DataError, DTypeError
from ._handle import html_table
from ._quantities import Category, Observable

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

# A Dataset, anything with named columns (a dict, a pandas frame, a structured or Awkward array),
# or the values of a single observable.
Data: TypeAlias = Any
Weights: TypeAlias = "ArrayLike | str | None"


def _name_of(column: object) -> str:
    return (
        column.name if isinstance(column, Observable) else require(column, str, "a column's name")
    )


def _columns_of(data: Data) -> dict[str, Any] | None:
    """The key of each column by its name, or None unless `data` has columns."""
    keys = getattr(getattr(data, "dtype", None), "names", None)
    if not hasattr(data, "dtype"):
        # The attributes are those of Awkward, Arrow and Polars.
        listed = (getattr(data, name, None) for name in ("fields", "column_names", "columns"))
        keys = data.keys() if hasattr(data, "keys") else next(filter(None, listed), None)
    if keys is None:
        return None
    return {key.name if isinstance(key, Observable) else str(key): key for key in keys}


def _vector(values: Any, what: str, copy: bool | None = False) -> Floats:
    """`copy` is as in Dataset."""
    jagged = DataError(
        f"{what} must hold one number per event, but holds lists or several axes; "
        "choose one entry of each event, or flatten it"
    )
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(float), np.nan)
    try:
        array = np.asarray(values)
    except (ValueError, TypeError) as error:
        raise jagged from error
    if array.ndim == 0:
        raise DataError(f"{what} must be an array of numbers, not {type(values).__name__}")
    if array.ndim > 1:
        raise jagged
    if array.dtype.hasobject:
        for row, item in enumerate(array):
            if hasattr(item, "__len__") and not isinstance(item, str | bytes):
                raise jagged
            if not isinstance(item, int | float | np.number | np.bool_):
                raise DataError(f"row {row + 1} of {what} is {item!r}, not a number")
        array = array.astype(float)
    try:
        vector = to_vector(array, what)
    except DTypeError as error:
        raise DataError(str(error)) from None
    if isinstance(values, list | tuple) or not np.may_share_memory(vector, array):
        return vector  # Converting it has made a copy.
    return vector.copy() if copy or (copy is None and not _is_frozen(vector)) else vector


def _values_of_labels(category: Category, column: Any) -> Any:
    """The column itself, unless it holds text."""
    array = np.asarray(column) if not isinstance(column, np.ma.MaskedArray) else column
    if array.ndim != 1 or array.size == 0 or not isinstance(array[0], str | bytes):
        return column
    labels, places = np.unique(array.astype(str), return_inverse=True)
    states = category.states
    for label in labels.tolist():
        if label not in states:
            raise DataError(
                f"column {category.name!r} holds {label!r}, but its labels are {list(states)[:20]}"
            )
    return np.array([states[label] for label in labels])[places]


def _is_frozen(array: Floats) -> bool:
    """A read-only flag proves nothing: another view, or the file behind a map, may be written."""
    base: object = array
    while isinstance(base, np.ndarray | memoryview):
        base = base.base if isinstance(base, np.ndarray) else base.obj
    return isinstance(base, bytes)


def _column(data: Data, keys: dict[str, Any], name: str) -> Any:
    if name not in keys:
        shown = ", ".join(list(keys)[:50]) + ", ..." * (len(keys) > 50)
        raise DataError(f"the data have no column {name!r}; their columns are [{shown}]")
    return data[keys[name]]


def _require_same_rows(columns: Iterable[tuple[str, Any]]) -> None:
    """Rows are paired by position, where pandas would pair them by their labels."""
    labelled = [
        (what, values.index)
        for what, values in columns
        if hasattr(getattr(values, "index", None), "equals")
    ]
    for (first, index), (second, other) in itertools.pairwise(labelled):
        if not index.equals(other):
            raise DataError(
                f"{first} and {second} have different pandas indexes; align them with reindex, "
                "or pair them by position with to_numpy"
            )


@dataclass(frozen=True)
class RowCounts:
    """What became of a file's rows. A dropped row counts under the first reason that applies."""

    read: int
    missing_value: int
    failed_selection: int
    outside_range: dict[str, int]
    kept: int


class Dataset:
    """Events, as named columns of finite numbers, with or without weights.

    `data` has named columns, as a dict or a pandas frame has; `columns` picks some. `weights` is an
    array or the name of a column.

    The dataset keeps a copy, or shares what cannot change, such as the columns of another Dataset.
    `copy=False` borrows contiguous float64 columns instead: change none while the dataset or a loss
    made from it is in use. `copy=True` always copies.
    """

    rows: RowCounts | None = None
    """What became of the rows of the file, if it comes from `read_dataset`."""

    def __init__(
        self,
        data: Data,
        columns: Iterable[Observable | str] | None = None,
        *,
        weights: Weights = None,
        copy: bool | None = None,
    ) -> None:
        keys = _columns_of(data)
        if isinstance(columns, str | Observable):
            columns = [columns]
        wanted = list(keys or ()) if columns is None else list(columns)
        names = [_name_of(each) for each in wanted]
        if keys is None:
            if len(names) != 1:
                raise DataError(
                    f"the data must have named columns{f' {names}' if names else ''}, as a dict or "
                    f"a pandas frame has, but are a {type(data).__name__}"
                )
            data, keys = {names[0]: data}, {names[0]: names[0]}
        given = {name: _column(data, keys, name) for name in names}
        if copy is None and isinstance(data, Dataset):
            copy = False
        numbers = dict(given)
        for each in [*wanted, *keys.values()]:
            if isinstance(each, Category) and each.name in given:
                numbers[each.name] = _values_of_labels(each, given[each.name])
        vectors = {name: _vector(v, f"column {name!r}", copy) for name, v in numbers.items()}
        self._core = _core.dataset(vectors)
        if weights is None and isinstance(data, Dataset):
            weights = data.weights
        if isinstance(weights, str):
            weights = _column(data, keys, weights)
        _require_same_rows(
            [*((f"column {n!r}", v) for n, v in given.items()), ("the weights", weights)]
        )
        if weights is not None:
            self._core = self._core.with_weights(_vector(weights, "the weights"))

    @classmethod
    def _of(cls, core: Any) -> Self:
        dataset = cls.__new__(cls)
        dataset._core = core
        return dataset

    @property
    def weights(self) -> Floats | None:
        """One per event, which may be negative, or None."""
        return self._core.column(None) if self._core.is_weighted() else None

    @property
    def sum_of_weights(self) -> float:
        """The number of events if there are no weights."""
        return self._core.sum_of_weights()

    def within(self, *observables: Observable) -> Dataset:
        """The events that lie in the ranges of all `observables`."""
        listed = require_each(observables, Observable, "the observables")
        return Dataset._of(self._core.within([observable._core for observable in listed]))

    def keys(self) -> list[str]:
        """The names of the columns. `dict(dataset)` gives them with their arrays."""
        return self._core.names()

    def __getitem__(self, column: Observable | str) -> Floats:
        """A read-only array on the dataset's memory."""
        return self._core.column(_name_of(column))

    def __contains__(self, column: Observable | str) -> bool:
        return _name_of(column) in self.keys()

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __len__(self) -> int:
        """The number of events."""
        return self._core.size()

    def __repr__(self) -> str:
        weighted = "weighted " * self._core.is_weighted()
        return f"<Dataset of {len(self)} {weighted}events: {', '.join(self.keys())}>"

    def _repr_html_(self) -> str:
        columns = [(name, self[name]) for name in self]
        if self.weights is not None:
            columns.append(("weight", self.weights))
        rows = zip(*(values[:10] for _, values in columns), strict=True)
        return html_table(f"{len(self)} events", (name for name, _ in columns), rows)

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Dataset, weights=self.weights), (dict(self),)


def as_dataset(
    data: Data,
    observables: Sequence[Observable],
    weights: Weights = None,
    *,
    copy: bool | None = None,
) -> Dataset:
    """Takes only the columns that are needed, so the others may hold anything.

    A call that is done with the events when it returns can pass `copy=False`.
    """
    if isinstance(data, Histogram):
        raise DataError("this takes events, not a Histogram; use binned_nll for that")
    if isinstance(data, Dataset) and weights is None:
        return data
    distinct = {each.name: each for each in observables}.values()
    return Dataset(data, distinct, weights=weights, copy=copy)


class Axis:
    """The bins of one observable: their edges, or a number of equal bins over its range.

    A bin holds its lower edge, and the last bin its upper edge too. A Category needs no `bins`.
    """

    def __init__(self, observable: Observable | str, bins: int | ArrayLike | None = None) -> None:
        if bins is None:
            bins = len(require(observable, Category, "an axis without bins").states)
        if isinstance(bins, int | np.integer):
            whole = require(observable, Observable, "what has a number of bins")
            self._core = _core.Axis(whole._core, integer(bins, "the number of bins", 1, 10**9))
        else:
            self._core = _core.Axis(_name_of(observable), to_vector(bins, "the edges"))

    @property
    def name(self) -> str:
        """That of its observable."""
        return self._core.name()

    @property
    def edges(self) -> Floats:
        """In rising order."""
        return self._core.edges()

    def __len__(self) -> int:
        """The number of bins."""
        return len(self.edges) - 1

    def __repr__(self) -> str:
        return f"<Axis {self.name!r}: {len(self)} bins from {self.edges[0]} to {self.edges[-1]}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Axis, (self.name, self.edges)


def _listed(axes: Axis | Iterable[Axis]) -> list[Axis]:
    return require_each([axes] if isinstance(axes, Axis) else axes, Axis, "the axes")


class Histogram:
    """Counts in the bins of one or more axes, shaped as `numpy.histogramdd` gives them.

    `variances` are the bins' sums of squared weights; without them the counts are Poisson counts.
    """

    def __init__(
        self, axes: Axis | Iterable[Axis], counts: ArrayLike, *, variances: ArrayLike | None = None
    ) -> None:
        listed = _listed(axes)
        shape = tuple(len(axis) for axis in listed)

        def flat(given: object, what: str) -> Floats:
            array = to_array(given, DTYPES["float64"], what)
            if array.shape != shape:
                raise DataError(f"{what} have the shape {array.shape}, but the axes have {shape}")
            return array.ravel()

        squares = np.empty(0) if variances is None else flat(variances, "the variances")
        cores = [axis._core for axis in listed]
        self._core = _core.Histogram(cores, flat(counts, "the counts"), squares)

    @classmethod
    def from_events(
        cls, axes: Axis | Iterable[Axis], data: Data, *, weights: Weights = None
    ) -> Self:
        """Counts the events that lie on the axes. Weighted events give variances."""
        listed = _listed(axes)
        events = Dataset(data, [axis.name for axis in listed], weights=weights, copy=False)
        return cls._of(_core.Histogram([axis._core for axis in listed], events._core))

    @classmethod
    def _of(cls, core: Any) -> Self:
        histogram = cls.__new__(cls)
        histogram._core = core
        return histogram

    @property
    def axes(self) -> list[Axis]:
        """One per axis of `counts`."""
        return [Axis(axis.name(), axis.edges()) for axis in self._core.axes()]

    @property
    def counts(self) -> Floats:
        """A copy of the counts."""
        return self._core.counts().reshape([len(axis) for axis in self.axes])

    @property
    def variances(self) -> Floats | None:
        """A copy of the sums of squared weights, or None."""
        flat = self._core.variances()
        return flat.reshape([len(axis) for axis in self.axes]) if flat.size else None

    def __repr__(self) -> str:
        return f"<Histogram of {self.counts.sum():g} events on {self.axes}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Histogram, variances=self.variances), (self.axes, self.counts)
