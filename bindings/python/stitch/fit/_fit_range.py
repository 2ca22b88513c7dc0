"""The part of the data that a fit takes."""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Mapping
from typing import Any, Self, TypeAlias, TypeVar

from .. import _core
from .._convert import require
from .._errors import ModelError
from ._data import Dataset, Histogram
from ._density import Density
from ._quantities import Category, Observable, Quantity, _ends

Ends: TypeAlias = tuple[float | None, float | None]
Intervals: TypeAlias = Mapping[Any, Ends | Iterable[Ends]]
FitRangeLike: TypeAlias = "FitRange | Intervals | None"
D = TypeVar("D", Dataset, Histogram)


def _name(observable: Observable | str) -> str:
    if isinstance(observable, str):
        return observable
    return require(observable, Observable, "what a fit range names").name


def _pairs(observable: Observable | str, given: Any) -> list[tuple[float, float]]:
    name = _name(observable)
    items = list(given) if isinstance(given, Iterable) else [given]
    is_pair = all(item is None or isinstance(item, numbers.Real) for item in items)
    if is_pair and isinstance(observable, Category):
        raise ModelError(f"{name!r} is a Category; choose among its values with FitRange.states")
    pairs = [items] if items and is_pair else items
    if any(isinstance(pair, str | numbers.Real) or len(pair) != 2 for pair in pairs):
        raise ModelError(
            f"the fit range of {name!r} must be (lower, upper) or a list of such pairs, not "
            f"{given!r}; for single values use FitRange.states"
        )
    return [_ends(*pair) for pair in pairs]


class FitRange:
    """The part of the data that a fit takes: a union of intervals for each of some observables.

        FitRange({m: [(100, 120), (130, 160)], "t": (0.3, None)})

    Functions that take one also take that dict. The observables' own ranges go on defining
    fractions and yields. Intervals hold their ends, and `a & b` is what lies in both.
    """

    __slots__ = ("_core",)

    def __init__(self, intervals: Intervals | None = None) -> None:
        given = {} if intervals is None else intervals
        if not isinstance(given, Mapping):
            raise TypeError(f"a fit range is a dict from observables to intervals, not {given!r}")
        by_name = {_name(x): _pairs(x, own) for x, own in given.items()}
        if len(by_name) < len(given):
            raise ModelError("the fit range names an observable twice; list its intervals together")
        self._core = _core.FitRange(by_name)

    @classmethod
    def _of(cls, core: Any) -> Self:
        made = cls.__new__(cls)
        made._core = core
        return made

    @classmethod
    def excluding(cls, observable: Observable | str, window: Ends) -> Self:
        """All but what lies between the ends of `window`."""
        named = _core.Observable(_name(observable))
        return cls._of(_core.FitRange.excluding(named, *_ends(*window)))

    @classmethod
    def states(cls, observable: Observable | str, values: Iterable[float | str]) -> Self:
        """Only these values or labels of a Category, or these counts."""
        name, known = _name(observable), {}
        if isinstance(observable, Category):
            known = observable.states
        chosen: list[Any] = [values] if isinstance(values, str) else list(values)
        chosen = [known.get(each, each) for each in chosen]
        if unknown := [each for each in chosen if isinstance(each, str)]:
            raise ModelError(f"{name!r} has no state {unknown[0]!r}; its labels are {list(known)}")
        return cls({name: [(value, value) for value in chosen]})

    @property
    def intervals(self) -> dict[str, list[tuple[float, float]]]:
        """For each name they rise, and do not touch. It is empty if the range is everything."""
        return self._core.intervals()

    def ranges_of(self, observable: Observable) -> list[tuple[float, float]]:
        """What it leaves of the observable's own ranges."""
        return self._core.ranges_of(require(observable, Observable, "the observable")._core)

    def select(self, data: D) -> D:
        """The events of a Dataset that lie in it, or a Histogram with the other bins emptied."""
        if not isinstance(data, Dataset | Histogram):
            raise TypeError(f"select takes a Dataset or a Histogram, not a {type(data).__name__}")
        return self._select(data)

    def _select(self, data: Any) -> Any:
        return type(data)._of(self._core.select(data._core)) if self.intervals else data

    def __and__(self, other: FitRange | Intervals) -> FitRange:
        return FitRange._of(self._core.both(as_fit_range(other)._core))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FitRange) and self.intervals == other.intervals

    def __hash__(self) -> int:
        return hash(tuple((name, *pairs) for name, pairs in self.intervals.items()))

    def __repr__(self) -> str:
        return f"FitRange({self.intervals})"

    def __reduce__(self) -> tuple[Any, ...]:
        return FitRange, (self.intervals,)


EVERYTHING = FitRange()


def as_fit_range(given: FitRangeLike) -> FitRange:
    if given is None:
        return EVERYTHING
    return given if isinstance(given, FitRange) else FitRange(given)


def fraction_in(density: Density, fit_range: FitRange | Intervals) -> Quantity:
    """The probability that an event lies in the range, as a function of the parameters.

    Times a yield, it is the number of events there, whose error `propagate` gives.
    """
    part = as_fit_range(fit_range)
    core = _core.fraction_in(require(density, Density, "the density")._core, part._core)
    return Quantity._made(core, fraction_in, density, part)
