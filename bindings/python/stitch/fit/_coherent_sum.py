"""Sums of amplitudes, their densities and their fit fractions."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from .. import _core
from .._convert import Floats, require
from .._errors import ModelError
from ._complex_quantities import ComplexLike, ComplexQuantity, complex_core_of
from ._custom import _simulated
from ._dalitz import Dalitz
from ._data import Data, Dataset, Weights
from ._density import Density
from ._handle import Handle, html_table
from ._inference import Estimate
from ._quantities import Quantity, QuantityLike, core_of
from ._results import FitResult


@dataclass(frozen=True, eq=False)
class FitFractions:
    """How the intensity of a coherent sum divides among its terms, without any efficiency.

    `fractions[name]` is the integral of a term's squared magnitude over that of the sum's. `values`
    and `errors` are symmetric matrices, with those on the diagonal and the interferences beside it.
    The upper triangle of `values` adds up to 1. `total` is the sum of the diagonal, and
    `covariance` the covariance of its entries.
    """

    names: list[str]
    values: Floats
    errors: Floats
    total: Estimate
    covariance: Floats
    _table: str = field(repr=False)

    def _at(self, *names: str) -> Estimate:
        for name in names:
            if name not in self.names:
                raise ModelError(
                    f"there is no term {name!r}; the terms are {', '.join(self.names)}"
                )
        place = tuple(map(self.names.index, names))
        return Estimate(float(self.values[place]), float(self.errors[place]))

    def __getitem__(self, name: str) -> Estimate:
        return self._at(name, name)

    def interference(self, a: str, b: str) -> Estimate:
        """The integral of 2 Re(A conj(B)) for two terms, over that of the sum's intensity."""
        if a == b:
            raise ModelError(f"interference: give two different terms, not {a!r} twice")
        return self._at(a, b)

    def __str__(self) -> str:
        return self._table

    def _repr_html_(self) -> str:
        rows = [*((name, self[name]) for name in self.names), ("sum", self.total)]
        cells = ((name, each.value, each.error) for name, each in rows)
        return html_table("Fit fractions", ("term", "value", "error"), cells)


class CoherentSum(Handle):
    """An amplitude that is a sum of named terms, each a pair of a coupling and a shape.

    Phase space is the allowed region of `dalitz`. If that is None, it is flat over the ranges of
    the observables, or as simulated events are distributed.

    A likelihood cannot see the sum's overall scale and phase, so fix one coupling.
    """

    __slots__ = ("_dalitz", "_terms")

    def __init__(
        self, dalitz: Dalitz | None, terms: Mapping[str, tuple[ComplexLike, ComplexLike]]
    ) -> None:
        region = None if dalitz is None else require(dalitz, Dalitz, "the Dalitz plot")._core
        self._dalitz, self._terms = dalitz, dict(terms)
        cores = []
        for name, term in self._terms.items():
            if not isinstance(term, tuple) or len(term) != 2:
                raise TypeError(f"CoherentSum: the term {name!r} must be a pair (coupling, shape)")
            parts = map(complex_core_of, term)
            cores.append(_core.CoherentTerm(require(name, str, "a term's name"), *parts))
        self._core = _core.CoherentSum(region, cores)
        self._recipe = CoherentSum, (dalitz, self._terms)

    @property
    def terms(self) -> dict[str, tuple[ComplexLike, ComplexLike]]:
        """A copy of those that were given."""
        return dict(self._terms)

    @property
    def amplitude(self) -> ComplexQuantity:
        """The sum of coupling * shape."""
        return ComplexQuantity._made(self._core.amplitude(), getattr, self, "amplitude")

    def _events(self, data: Data, weights: Weights, factor: QuantityLike = 1.0) -> Dataset | None:
        observables = self.amplitude.observables
        observables += factor.observables if isinstance(factor, Quantity) else []
        observables += [] if self._dalitz is None else [self._dalitz.s12, self._dalitz.s13]
        return _simulated(data, observables, weights)

    def density(
        self,
        *,
        efficiency: QuantityLike = 1.0,
        integrate_over: Data = None,
        weights: Weights = None,
    ) -> Density:
        """The density of abs(amplitude)**2 * efficiency.

        It is normalised numerically, or on the simulated events `integrate_over`. Those are
        generated in phase space, or have `weights` that make them so. If they have passed the
        selection, they hold its efficiency, and `efficiency` is only a correction to that.
        """
        events = self._events(integrate_over, weights, efficiency)
        core = self._core.density(core_of(efficiency), None if events is None else events._core)
        return Density._made(core, _density_of, self, efficiency, events)

    def fit_fractions(
        self, result: FitResult | None = None, *, phase_space: Data = None, weights: Weights = None
    ) -> FitFractions:
        """The fractions at the values of `result`, with their errors, or else at the current ones.

        The integrals are numeric, or else means over `phase_space`: events without any efficiency,
        whose own statistical error is not counted. Both stay within the observables' ranges.
        """
        events = self._events(phase_space, weights)
        matrix, total, covariance, table = self._core.fit_fractions(
            None if result is None else require(result, FitResult, "the result")._core,
            None if events is None else events._core,
        )
        shape = len(self._terms), len(self._terms)
        values, errors = np.array(matrix).T.reshape(2, *shape)
        return FitFractions(
            list(self._terms), values, errors, Estimate(*total), covariance.reshape(shape), table
        )

    def __repr__(self) -> str:
        return f"<CoherentSum of {', '.join(self._terms)}>"


def _density_of(whole: CoherentSum, efficiency: QuantityLike, events: Dataset | None) -> Density:
    return whole.density(efficiency=efficiency, integrate_over=events)
