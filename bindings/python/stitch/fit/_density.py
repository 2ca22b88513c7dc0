"""What all densities can do."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from .._convert import DTYPES, Floats, integer, require, to_array, to_vector
from ._data import Data, Dataset, as_dataset
from ._handle import Handle
from ._quantities import (
    Observable,
    Parameter,
    QuantityLike,
    core_of,
    names_of,
    observables_from,
    parameters_from,
)

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Density(Handle):
    """A probability density, normalised on the ranges of its observables.

    An extended density also predicts the number of events. Numbers are those at the parameters'
    current values. Each call stitches a graph, so ask for many points at once.
    """

    # Tells losses that their parameters may have become others.
    _last_change: ClassVar[object] = None

    @cached_property
    def _parts(self) -> list[Density]:
        """The densities that it is made of, as far as they have Python objects."""
        return []

    @cached_property
    def _own_parameters(self) -> list[Parameter]:
        """Those that it has made, whose state is pickled with it."""
        return []

    @cached_property
    def _replaced(self) -> dict[str, QuantityLike]:
        return {}

    @property
    def name(self) -> str:
        """What `named` gave, or else its kind, such as "gaussian"."""
        return self._core.name()

    def named(self, name: str) -> Self:
        """Names it for messages, plots and files. Returns it."""
        self._core.named(require(name, str, "the name"))
        self._given_name = name
        return self

    @property
    def observables(self) -> list[Observable]:
        """The observables that it is a density of."""
        return observables_from(self._core.observables())

    @property
    def conditions(self) -> list[Observable]:
        """Further observables that it depends on. It is normalised for each of their values."""
        return observables_from(self._core.conditions())

    @property
    def parameters(self) -> list[Parameter]:
        """Free and fixed, in the order of first use."""
        return parameters_from(self._core.parameters())

    def set_argument(self, name: str, quantity: QuantityLike) -> None:
        """Replaces an argument, such as "mean" or "yields[1]". Models and losses follow."""
        self._core.set_argument(require(name, str, "the name"), core_of(quantity))
        self._replaced[name] = quantity
        Density._last_change = object()

    @property
    def is_extended(self) -> bool:
        """Whether it predicts the number of events."""
        return self._core.is_extended()

    @property
    def expected_count(self) -> float:
        """The number of events. Raises ModelError unless it is extended."""
        return self._core.expected_count()

    @property
    def components(self) -> list[Density]:
        """The summands of a mixture, looking through `extended`; otherwise the density alone."""
        return [self._component(place) for place in range(len(self._core.components()))]

    def _component(self, place: int) -> Density:
        core = self._core.components()[place]
        candidates = [self]
        for candidate in candidates:
            if candidate._core.is_same(core):
                return candidate
            candidates.extend(candidate._parts)
        self._parts.append(Density._made(core, self._component, place))
        return self._parts[-1]

    @property
    def coefficients(self) -> Floats:
        """One per component: expected counts if the density is extended, else fractions."""
        return self._core.coefficients()

    def _evaluated(self, method: Any, points: Data) -> Any:
        coordinates = self.observables + self.conditions
        if isinstance(points, Dataset) or len(coordinates) > 1 or not _is_plain(points):
            return method(as_dataset(points, coordinates, copy=False)._core)
        array = to_array(points, DTYPES["float64"], "the points")
        rows = Dataset(array.ravel(), coordinates, copy=False)
        return method(rows._core).reshape(array.shape)[()]

    def pdf(self, points: Data) -> Any:
        """The density at each row of `points`, or at numbers if it has one observable.

        It is 0 beyond the ranges.
        """
        return self._evaluated(self._core.pdf, points)

    def logpdf(self, points: Data) -> Any:
        """The logarithm of `pdf`, accurate far into the tails."""
        return self._evaluated(self._core.logpdf, points)

    def _given(self, given: Data) -> Any:
        return as_dataset(
            {} if given is None else given, [] if given is None else self.conditions, copy=False
        )._core

    def projection(
        self, observable: Observable, points: ArrayLike, *, given: Data = None
    ) -> Floats:
        """The density of one observable alone.

        The others are integrated out, and conditions are averaged over the events of `given`.
        """
        x = require(observable, Observable, "the observable")._core
        return self._core.projection(x, to_vector(points, "the points"), self._given(given))

    def probability(
        self, observable: Observable, lower: float, upper: float, *, given: Data = None
    ) -> float:
        """The probability that `observable` lies between the ends; otherwise as `projection`."""
        x = require(observable, Observable, "the observable")._core
        return self._core.probability(x, float(lower), float(upper), self._given(given))

    def sample(self, count: int | None = None, *, seed: int, given: Data = None) -> Dataset:
        """Draws `count` events, one for each row of `given`, or else a Poisson number of them.

        `given` holds the conditions. A seed gives the same events on any number of threads.
        """
        seed = integer(seed, "the seed", 0, 2**64 - 1)
        if given is not None:
            if count is not None:
                raise TypeError("sample: give either a count or the conditions, not both")
            return Dataset._of(self._core.sample(self._given(given), seed))
        if count is None:
            return Dataset._of(self._core.sample_extended(seed))
        return Dataset._of(self._core.sample(integer(count, "the count", 0), seed))

    def __repr__(self) -> str:
        of = ", ".join(observable.name for observable in self.observables)
        given = names_of([*self.conditions, *self.parameters])
        return f"<Density {self.name}({of} | {given})>"

    def __getstate__(self) -> Any:
        return getattr(self, "_given_name", None), self._replaced, self._parts, self._own_parameters

    def __setstate__(self, state: Any) -> None:
        name, replaced, *_ = state
        if name is not None:
            self.named(name)
        for argument, quantity in replaced.items():
            self.set_argument(argument, quantity)


def _is_plain(points: object) -> bool:
    if isinstance(points, np.ndarray):
        return points.dtype.names is None
    return isinstance(points, int | float | np.number | list | tuple)
