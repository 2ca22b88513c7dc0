"""Parameters, observables and functions of them."""

from __future__ import annotations

import functools
import math
import numbers
import operator
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, TypeAlias, TypeVar

import numpy as np

from .. import _core
from .._convert import DTYPES, Array, require, require_each, to_array
from .._errors import ModelError
from .._graph import Operand, Value, as_value, graph_of, wrap
from ._handle import Handle

QuantityLike: TypeAlias = "Quantity | float | Array"
Q = TypeVar("Q", bound="Quantity")

_MOST_NAMES = 100
_UFUNC_SIGNS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/"}

# Each parameter and observable has one Python object, whichever model hands it out.
_known: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def _operator(
    sign: str, *, reflected: bool = False
) -> Callable[[Quantity, QuantityLike], Quantity]:
    def method(self: Quantity, other: QuantityLike) -> Quantity:
        if isinstance(other, Value):
            raise TypeError(
                f"{self!r} is no node of a graph; list it among the arguments of `custom` or "
                "`derived`, and use the Value that the function gets for it"
            )
        if not isinstance(other, Quantity | numbers.Complex | np.ndarray | list | tuple):
            return NotImplemented
        return _combine(sign, other, self) if reflected else _combine(sign, self, other)

    return method


class Quantity(Handle):
    """An argument of a model: a Parameter, an Observable, or a function of those.

    The operators + - * / ** and NumPy's functions, such as `np.exp(slope)`, make new ones.

    It may be an array. Then it broadcasts, and has `@`, `sum`, `mean`, `reshape`, `T` and indexing,
    as in NumPy. An index may also be an Observable: `u[group]` is, for each event, the entry that
    its column selects.
    """

    # Setting a misspelt attribute must fail, or a fit would silently ignore it.
    __slots__ = ()

    @property
    def name(self) -> str:
        """Empty for unnamed functions."""
        return self._core.name()

    @property
    def shape(self) -> tuple[int, ...]:
        """Empty for a scalar, which an observable is."""
        return tuple(self._core.shape())

    @property
    def value(self) -> Any:
        """A float or an array, at the parameters' current values.

        Raises ModelError if it depends on an observable.
        """
        shape = self.shape
        return self._core.values().reshape(shape) if shape else self._core.value()

    @property
    def parameters(self) -> list[Parameter]:
        """Those that it depends on, in the order of first use."""
        return parameters_from(self._core.parameters())

    @property
    def observables(self) -> list[Observable]:
        """Those that it depends on, in the order of first use."""
        return observables_from(self._core.observables())

    __add__, __radd__ = _operator("+"), _operator("+", reflected=True)
    __sub__, __rsub__ = _operator("-"), _operator("-", reflected=True)
    __mul__, __rmul__ = _operator("*"), _operator("*", reflected=True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", reflected=True)

    def __neg__(self) -> Quantity:
        return -1.0 * self

    def __abs__(self) -> Quantity:
        return derived([self], abs)

    def __pow__(self, exponent: QuantityLike) -> Quantity:
        return derived([self, exponent], operator.pow)

    def __rpow__(self, base: float) -> Quantity:
        return derived([base, self], operator.pow)

    def __matmul__(self, other: QuantityLike) -> Quantity:
        return derived([self, other], operator.matmul)

    def __rmatmul__(self, other: Array) -> Quantity:
        return derived([other, self], operator.matmul)

    def sum(self, axis: int | tuple[int, ...] | None = None, out: None = None) -> Quantity:
        """Of its own elements, not over events. `out` is there for `np.sum`, and must be None."""
        if out is not None:
            raise TypeError("sum: an array cannot hold a quantity")
        return derived([self], operator.methodcaller("sum", axis))

    def mean(
        self, axis: int | tuple[int, ...] | None = None, dtype: None = None, out: None = None
    ) -> Quantity:
        """Likewise. `dtype` and `out` are there for `np.mean`, and must be None."""
        if dtype is not None or out is not None:
            raise TypeError("mean: a quantity takes neither `dtype` nor `out`")
        return derived([self], operator.methodcaller("mean", axis))

    def reshape(self, *shape: int | Sequence[int]) -> Quantity:
        """The same elements, row by row. One size may be -1."""
        return derived([self], operator.methodcaller("reshape", *shape))

    @property
    def T(self) -> Quantity:  # noqa: N802
        """With its own axes in reverse order."""
        return derived([self], np.transpose)

    @staticmethod
    def _is_integer(item: object) -> bool:
        return isinstance(item, int | np.integer) and not isinstance(item, bool)

    def _checked(self, index: int, size: int) -> int:
        if not -size <= index < size:
            raise IndexError(f"the index {index} is beyond an axis of size {size} of {self!r}")
        return int(index) % size

    def __getitem__(self, index: Any) -> Quantity:
        length = len(self)
        first, *rest = index if isinstance(index, tuple) and index else (index,)
        if isinstance(first, Quantity):
            entries = Quantity._made(_core.entries(self._core, first._core), _at, self, first)
            return entries[(*[slice(None)] * len(first.shape), *rest)] if rest else entries
        if self._is_integer(first) and all(
            isinstance(item, Quantity) or self._is_integer(item) for item in rest
        ):
            core = _core.entry(self._core, self._checked(first, length))
            entry = Quantity._made(core, _at, self, first)
            return entry[tuple(rest)] if rest else entry
        if any(isinstance(item, Quantity) for item in rest):
            raise IndexError(
                "a quantity can index only after single numbers; transpose the array, as in "
                "m.T[group] for m[:, group]"
            )
        # NumPy knows which elements any other index takes.
        places = np.arange(math.prod(self.shape)).reshape(self.shape)[index]
        flat = self if len(self.shape) == 1 else derived([self], np.ravel)
        return flat[_numbers(places)]

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError(f"{self!r} is a scalar, and has no entries")
        return self.shape[0]

    def __bool__(self) -> bool:
        return True

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            return NotImplemented
        sign = _UFUNC_SIGNS.get(ufunc.__name__)
        return derived(inputs, ufunc) if sign is None else _combine(sign, *inputs)

    def __repr__(self) -> str:
        shape = f" of shape {self.shape}" if self.shape else ""
        return f"<Quantity {self.name}({names_of([*self.observables, *self.parameters])}){shape}>"


class Parameter(Quantity):
    """A number that a fit varies between its limits, unless it is fixed.

    Models see each change. The value must be finite and within the limits, or ModelError is raised.
    If the value is an array, this makes a ParameterArray instead.
    """

    __slots__ = ()
    # ParameterArray, which is made of Parameters and so enters itself here.
    _array_type: ClassVar[type[Any]]

    def __new__(cls, name: str = "", value: Any = 0.0, *limits: Any, **options: Any) -> Any:
        if isinstance(value, float | int) or np.ndim(value) == 0:
            return super().__new__(cls)
        return cls._array_type(name, value, *limits, **options)

    def __init__(
        self,
        name: str,
        value: float,
        lower: float | None = None,
        upper: float | None = None,
        *,
        is_fixed: bool = False,
    ) -> None:
        self._core = _core.Parameter(
            require(name, str, "the name"), float(value), *_ends(lower, upper)
        )
        self._recipe = Parameter, (name, float(value))
        if is_fixed:
            self.fix()
        _known[self._core.identity()] = self

    @property
    def value(self) -> float:
        """Where a fit starts, and then where it ended."""
        return self._core.value()

    @value.setter
    def value(self, value: float) -> None:
        self._core.set_value(float(value))

    @property
    def limits(self) -> tuple[float, float]:
        """The lower and the upper limit, which may be infinite."""
        return self._core.lower(), self._core.upper()

    @limits.setter
    def limits(self, limits: tuple[float | None, float | None]) -> None:
        self._core.set_limits(*_ends(*limits))

    @property
    def is_fixed(self) -> bool:
        """Whether fits leave it alone. `fix` and `release` change that."""
        return self._core.is_fixed()

    def fix(self, value: float | None = None) -> None:
        """Holds it at `value`, or where it is."""
        if value is not None:
            self.value = value
        self._core.fix()

    def release(self) -> None:
        """Lets fits vary it again."""
        self._core.release()

    def __float__(self) -> float:
        raise TypeError(
            f"the parameter {self.name!r} would become a plain number here; take its .value for "
            "that, or use NumPy's functions or `derived` to keep it in the model"
        )

    def __repr__(self) -> str:
        limits = "" if self.limits == (-math.inf, math.inf) else ", {}, {}".format(*self.limits)
        return f"Parameter({self.name!r}, {self.value}{limits}{', is_fixed=True' * self.is_fixed})"

    def __getstate__(self) -> Any:
        return self.value, self.limits, self.is_fixed, self._core.hidden_state()

    def __setstate__(self, state: Any) -> None:
        self.limits = None, None
        self.value, self.limits, is_fixed, hidden = state
        self._core.set_hidden_state(*hidden)
        self.fix() if is_fixed else self.release()


class Observable(Quantity):
    """A measured quantity, which takes its values from the data's column of the same name.

    Densities are normalised on its range, or on a union of `ranges` such as two side bands, and
    losses leave out the events beyond. Plots show its `label` and `unit`, as plain text.
    """

    __slots__ = ()

    def __init__(
        self,
        name: str,
        lower: float | None = None,
        upper: float | None = None,
        *,
        ranges: Iterable[tuple[float, float]] | None = None,
        label: str = "",
        unit: str = "",
    ) -> None:
        if ranges is not None and (lower, upper) != (None, None):
            raise ModelError(f"observable {name!r}: give either its ends or `ranges`, not both")
        self._core = _core.Observable(require(name, str, "the name"))
        self._recipe = Observable, (name,)
        self.ranges = [_ends(lower, upper)] if ranges is None else list(ranges)
        self.label, self.unit = label, unit
        _known[self._core.identity()] = self

    @property
    def ranges(self) -> list[tuple[float, float]]:
        """In rising order, each with both its ends."""
        return self._core.ranges()

    @ranges.setter
    def ranges(self, ranges: Iterable[tuple[float, float]]) -> None:
        self._core.set_ranges([_ends(*ends) for ends in ranges])

    @property
    def range(self) -> tuple[float, float]:
        """The outermost ends. Setting it leaves one range."""
        ranges = self.ranges
        return ranges[0][0], ranges[-1][1]

    @range.setter
    def range(self, ends: tuple[float, float]) -> None:
        self.ranges = [ends]

    @property
    def label(self) -> str:
        """What plots call it, by default its name."""
        return self._core.label()

    @label.setter
    def label(self, label: str) -> None:
        self._core.set_label(require(label, str, "the label"), self.unit)

    @property
    def unit(self) -> str:
        """Such as "GeV", or empty."""
        return self._core.unit()

    @unit.setter
    def unit(self, unit: str) -> None:
        self._core.set_label(self.label, require(unit, str, "the unit"))

    def __repr__(self) -> str:
        return f"Observable({self.name!r}, ranges={self.ranges})"

    def __getstate__(self) -> Any:
        return {"ranges": self.ranges, "label": self.label, "unit": self.unit}

    def __setstate__(self, state: Any) -> None:
        for name, value in state.items():
            setattr(self, name, value)


class Category(Observable):
    """A discrete observable, such as a tag or a year, over whose values densities are summed.

    `values` are numbers, or a dict from labels to numbers, or labels, which count from 0. A column
    of the data holds the numbers or the labels. A loss raises DataError for any other.
    """

    __slots__ = ()

    def __init__(
        self,
        name: str,
        values: Iterable[float] | Iterable[str] | Mapping[str, float],
        labels: Iterable[str] = (),
        *,
        label: str = "",
    ) -> None:
        if isinstance(values, str) or isinstance(labels, str):
            raise TypeError(f"category {name!r}: give its values and labels as lists, not as text")
        given: list[Any] = list(values)
        names = require_each(labels, str, "the labels")
        if any(isinstance(each, str) for each in given):
            if names:
                raise TypeError(f"category {name!r}: it has labels both as its values and besides")
            names = require_each(given, str, "the labels")
            given = list(values.values() if isinstance(values, Mapping) else range(len(names)))
        numbers = [float(each) for each in given]
        self._core = _core.Category(require(name, str, "the name"), np.array(numbers), names)
        self._recipe = Category, (name, numbers, names)
        self.label = label
        _known[self._core.identity()] = self

    @property
    def states(self) -> dict[str, float]:
        """The value of each label, in the order given."""
        return {label: value for value, label in self._core.states()}

    def __repr__(self) -> str:
        return f"Category({self.name!r}, {self.states})"

    def __getstate__(self) -> Any:
        return {"label": self.label, "unit": self.unit}


def names_of(quantities: Sequence[Quantity]) -> str:
    """For a repr, which must stay short for a model of arrays."""
    shown = ", ".join(each.name for each in quantities[:_MOST_NAMES])
    more = len(quantities) - _MOST_NAMES
    return f"{shown} and {more} more" if more > 0 else shown


def _ends(lower: float | None, upper: float | None) -> tuple[float, float]:
    return -math.inf if lower is None else float(lower), math.inf if upper is None else float(upper)


def _canonical(kind: type[Q], core: Any, getter: Callable[..., Q], *arguments: Any) -> Q:
    found = _known.get(core.identity())
    if found is None:
        found = _known[core.identity()] = kind._made(core, getter, *arguments)
    return found


def parameters_from(
    cores: Iterable[Any], getter: Callable[[str], Parameter] | None = None
) -> list[Parameter]:
    """`getter` is the method that finds them by name, in the model that made them."""
    maker = getter or functools.partial(Parameter, value=0.0)
    return [_canonical(Parameter, core, maker, core.name()) for core in cores]


def observables_from(
    cores: Iterable[Any], getter: Callable[[str], Observable] = Observable
) -> list[Observable]:
    def one(core: Any) -> Observable:
        if not (states := core.states()):
            return _canonical(Observable, core, getter, core.name())
        return _canonical(Category, core, Category, core.name(), *zip(*states, strict=True))

    return [one(core) for core in cores]


def _at(array: Quantity, index: Any) -> Quantity:
    return array[index]


def _numbers(given: object) -> Quantity:
    array = to_array(given, DTYPES["float64"], "an array in a model").copy()
    return Quantity._made(_core.numbers(array), _numbers, array)


def as_quantity(given: Any) -> QuantityLike:
    """Turns an array or a list into a quantity, which later changes to it do not reach."""
    if not isinstance(given, np.ndarray | list | tuple):
        return given
    return array_of(given) if _holds_quantities(given) else _numbers(given)


def _holds_quantities(given: object) -> bool:
    if isinstance(given, np.ndarray):
        return given.dtype == object and given.ndim > 0
    if isinstance(given, list | tuple):
        return any(map(_holds_quantities, given))
    return isinstance(given, Quantity)


def array_of(entries: Iterable[QuantityLike]) -> Quantity:
    """Joins quantities of one shape along a new first axis: `array_of([1, a, a * b])`."""
    listed = [as_quantity(each) for each in entries]
    return Quantity._made(_core.array_of([core_of(each) for each in listed]), array_of, listed)


def core_of(given: object) -> Any:
    """The extension's form of a quantity, a number or an array."""
    if isinstance(given, np.ndarray):
        given = as_quantity(given)
    if isinstance(given, Quantity):
        return given._core
    if not isinstance(given, numbers.Real):
        raise TypeError(
            f"a model takes numbers, Parameters, Observables and functions of them, not a "
            f"{type(given).__name__}"
        )
    return _core.Quantity(float(given))


# By sign. Complex quantities build on this module, and fill it in.
COMPLEX_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {}


def _combine(sign: str, a: Any, b: Any) -> Any:
    if isinstance(a, complex) or isinstance(b, complex):
        return COMPLEX_OPERATORS[sign](a, b)
    a, b = as_quantity(a), as_quantity(b)
    return Quantity._made(_core.combine(sign, core_of(a), core_of(b)), _combine, sign, a, b)


def derived(
    arguments: Iterable[QuantityLike], function: Callable[..., Operand], *, name: str = ""
) -> Quantity:
    """A function of other quantities, such as `derived([lifetime], lambda t: 6.582e-22 / t)`.

    `function` runs once, now. It gets a Value of each argument's shape, so a scalar for an
    observable, and builds a scalar or an array from them with the ops of stitch or NumPy. Its nodes
    are then repeated for every event.
    """
    listed = [as_quantity(each) for each in arguments]
    if not listed:
        raise ModelError("derived: the function has no arguments; use a number instead")

    def trace(nodes: list[Any]) -> list[Any]:
        graph = graph_of(nodes[0].graph())
        made = function(*wrap(graph, nodes))
        if not isinstance(made, Value | numbers.Real):
            raise ModelError(f"a function in a model must give a Value, not {type(made).__name__}")
        return [as_value(graph, made, DTYPES["float64"])._node]

    core = _core.derived([core_of(each) for each in listed], trace, require(name, str, "the name"))
    return Quantity._made(core, functools.partial(derived, name=name), listed, function)


def formula(text: str, arguments: Iterable[Quantity], *, name: str = "") -> Quantity:
    """A function given as text, such as "a * exp(-x / tau)", whose names are those of `arguments`.

    Unlike a Python function, it can be written to an HS3 file. Raises FormulaError.
    """
    listed = list(arguments)
    cores = [core_of(each) for each in listed]
    core = _core.formula(require(text, str, "the text"), cores, require(name, str, "the name"))
    return Quantity._made(core, functools.partial(formula, name=name), text, listed)
