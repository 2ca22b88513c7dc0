"""Losses and constraints."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Unpack

import numpy as np

from .. import _core
from .._convert import DTYPES, Floats, require, to_array, to_vector
from .._errors import ModelError
from .._session import SessionOptions
from .._sparse import Triangles, _FixedPattern, _triangles_number
from ._data import Data, Dataset, Histogram, Weights, as_dataset
from ._density import Density
from ._fit_range import EVERYTHING, FitRange, FitRangeLike, as_fit_range
from ._handle import Handle, html_table
from ._quantities import (
    Observable,
    Parameter,
    Quantity,
    QuantityLike,
    as_quantity,
    core_of,
    names_of,
    parameters_from,
)

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False)
class ModelChannel:
    """A named density with its events or its histogram, which follow `Loss.set_data`.

    Losses and `read_model` leave no events or counts beyond the `fit_range`.
    """

    name: str
    density: Density
    data: Dataset | Histogram
    fit_range: FitRange = EVERYTHING


class Loss(Handle):
    """A function of parameters on the scale of a negative log-likelihood. Losses add up with +.

    It is also a cost function for iminuit and scipy.optimize: `loss(values)`, `gradient` and
    `hessian` take a value for each free parameter, as one array, one by one, or by name in a dict
    or a pandas Series. They change no parameter and check no limit. Without values, they use the
    parameters' current ones.
    """

    errordef = 0.5
    """The rise that marks one standard deviation, as iminuit reads it."""

    has_hessian = False
    """Makes iminuit take `g2` in place of `hessian`.

    Given a whole Hessian, iminuit 2.33 reports wrong errors once it has fixed a parameter, and
    fails to start where the curvature is negative.
    """

    # A sum has terms. Any other loss may have data, and channels to draw.
    _terms: tuple[Loss, ...] = ()
    _channels: tuple[ModelChannel, ...] = ()
    _columns: tuple[Observable, ...] = ()
    _data: Dataset | Histogram | None = None
    _by_name: tuple[object, dict[str, Any]] | None = None

    @property
    def parameters(self) -> list[Parameter]:
        """All that it depends on, free or fixed, in the order of first use."""
        return parameters_from(self._core.parameters())

    @property
    def free_parameters(self) -> list[Parameter]:
        """Those that are not fixed. Values and derivatives come in this order."""
        return parameters_from(self._core.free_parameters())

    def parameter(self, name: str) -> Parameter:
        """The parameter of that name. Raises ModelError if there is none."""
        if self._by_name is None or self._by_name[0] is not Density._last_change:
            change = Density._last_change
            self._by_name = change, {core.name(): core for core in self._core.parameters()}
        if name in self._by_name[1]:
            return parameters_from([self._by_name[1][name]])[0]
        raise ModelError(f"the loss has no parameter {name!r}; see its `parameters`")

    @property
    def values(self) -> Floats:
        """The current values of the free parameters, to start another minimiser from."""
        return np.array([core.value() for core in self._core.free_parameters()])

    @property
    def bounds(self) -> list[tuple[float, float]]:
        """The limits of the free parameters, as scipy.optimize takes them."""
        return [parameter.limits for parameter in self.free_parameters]

    @property
    def _parameters(self) -> dict[str, tuple[float, float]]:
        """Where iminuit finds names and limits."""
        return {parameter.name: parameter.limits for parameter in self.free_parameters}

    @property
    def event_count(self) -> float:
        """The sum of the weights of the events, or of the counts of the bins, that lie in range."""
        return self._core.event_count()

    def _in_order(self, labelled: Any) -> list[Any]:
        given, names = dict(labelled), list(self._parameters)
        if list(given) == list(range(len(given))):
            return list(given.values())
        if set(given) != set(names):
            raise ModelError(f"got values for {list(given)}, but the free parameters are {names}")
        return [given[name] for name in names]

    def _point(self, values: tuple[Any, ...]) -> Floats:
        if len(values) == 1 and hasattr(values[0], "keys"):
            values = (self._in_order(values[0]),)
        is_array = len(values) == 1 and np.ndim(values[0]) > 0
        return to_vector(values[0] if is_array else values, "the values") if values else self.values

    def _evaluate(self, order: int, values: tuple[Any, ...], options: SessionOptions) -> Any:
        return self._core.evaluate(self._point(values), order, _core.session_options(options))

    def _entries(
        self, values: tuple[Any, ...], triangles: Triangles, options: SessionOptions
    ) -> Any:
        number, session = _triangles_number(triangles), _core.session_options(options)
        return self._core.sparse_hessian(self._point(values), number, session)

    def value(self, *values: ArrayLike, **options: Unpack[SessionOptions]) -> float:
        """The loss. It is infinite or NaN where a density is not positive."""
        return self._evaluate(0, values, options)[0]

    def gradient(self, *values: ArrayLike, **options: Unpack[SessionOptions]) -> Floats:
        """The exact first derivatives."""
        return self._evaluate(1, values, options)[1]

    def value_and_gradient(
        self, *values: ArrayLike, **options: Unpack[SessionOptions]
    ) -> tuple[float, Floats]:
        """Both from one pass over the data, as scipy.optimize takes them with `jac=True`."""
        return self._evaluate(1, values, options)

    def hessian(self, *values: ArrayLike, **options: Unpack[SessionOptions]) -> Floats:
        """The exact second derivatives."""
        _, gradient, hessian = self._evaluate(2, values, options)
        return hessian.reshape(len(gradient), len(gradient))

    def sparse_hessian(
        self, *values: ArrayLike, triangles: Triangles = "both", **options: Unpack[SessionOptions]
    ) -> Any:
        """The same as a `scipy.sparse.csr_array`, for losses with many parameters.

        "lower" and "upper" keep one triangle, with the diagonal.
        """
        size, rows, columns, entries = self._entries(values, triangles, options)
        return _FixedPattern(rows, columns, (size, size))([entries])

    def g2(self, *values: ArrayLike, **options: Unpack[SessionOptions]) -> Floats:
        """The diagonal of `hessian`, under iminuit's name for it.

        It is read from `sparse_hessian`, and raises ModelError if that has too many entries.
        `Minuit(loss, ..., g2=False)` does without it.
        """
        _, rows, columns, entries = self._entries(values, "lower", options)
        return entries[rows == columns]

    __call__ = value
    grad = gradient

    def set_data(self, data: Data, *, weights: Weights = None) -> None:
        """Replaces the events or the Histogram, also in sums that hold this loss.

        Nothing is stitched or compiled again. Exactly one part of the loss must take such data.
        """
        terms = self._terms or (self,)
        if not isinstance(data, Histogram):
            data = as_dataset(data, [x for term in terms for x in term._needed()], weights)
        elif weights is not None:
            raise TypeError("a Histogram takes no weights; give it variances")
        self._core.set_data(data._core)
        for term in terms:
            channels = [each for each in term._channels if type(each.data) is type(data)]
            for channel in channels:
                data = channel.fit_range._select(data)
                object.__setattr__(channel, "data", data)
            if channels or type(term._data) is type(data):
                term._keep(data)

    def _needed(self) -> list[Observable]:
        densities = [each.density for each in self._channels if isinstance(each.data, Dataset)]
        return [*self._columns, *(x for d in densities for x in d.observables + d.conditions)]

    def _keep(self, data: Dataset | Histogram) -> None:
        maker, arguments = self._recipe
        self._recipe = maker, tuple(data if each is self._data else each for each in arguments)
        self._data = data

    def __add__(self, other: Loss) -> Loss:
        if not isinstance(other, Loss):
            return NotImplemented
        terms = (self._terms or (self,)) + (other._terms or (other,))
        total = Loss._made(self._core.add(other._core), sum, terms)
        total._terms = terms
        return total

    def __radd__(self, other: int) -> Loss:
        """Lets the built-in `sum` start from 0."""
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __repr__(self) -> str:
        return f"<Loss of {names_of(self.parameters)}>"

    def _repr_html_(self) -> str:
        rows = ((p.name, p.value, *p.limits, "fixed" * p.is_fixed) for p in self.parameters)
        return html_table("Loss", ("parameter", "value", "lower", "upper", ""), rows)

    def __getstate__(self) -> Any:
        """Data that replaced those of a file. Any others are among the arguments."""
        return None if any(each is self._data for each in self._recipe[1]) else self._data

    def __setstate__(self, data: Any) -> None:
        self.set_data(data)


def _of_density(loss: Loss, model: Density, data: Dataset | Histogram, part: FitRange) -> Loss:
    loss._channels, loss._data = (ModelChannel("", model, data, part),), data
    return loss


def unbinned_nll(
    model: Density, data: Data, *, weights: Weights = None, fit_range: FitRangeLike = None
) -> Loss:
    """-sum(w * log(p(x))) over the events in range, and the Poisson term of an extended model.

    `data` is a Dataset or what that takes; only the model's columns are read. A model of one
    observable also takes a plain array. The loss keeps a copy; to borrow the memory instead, pass
    `Dataset(data, copy=False)`.

    With a `fit_range`, such as `{m: [(100, 120), (130, 160)]}`, it takes only the events there, and
    is normalised there. Fractions and yields stay those of the observables' own ranges.
    """
    require(model, Density, "the model")
    events = as_dataset(data, model.observables + model.conditions, weights)
    part = as_fit_range(fit_range)
    # A name that neither the model nor the data have is for the loss to refuse.
    if all(name in events for name in part.intervals):
        events = part._select(events)
    core = _core.unbinned_nll(model._core, events._core, part._core)
    maker = functools.partial(unbinned_nll, fit_range=part)
    return _of_density(Loss._made(core, maker, model, events), model, events, part)


def binned_nll(
    model: Density,
    data: Histogram,
    *,
    rule: Literal["integral", "centre"] = "integral",
    fit_range: FitRangeLike = None,
) -> Loss:
    """The Poisson loss of the bins, or the multinomial one if the model is not extended.

    A bin's probability is the density's integral over it, or its value at the centre as in RooFit.
    A `fit_range` is as in `unbinned_nll`, and must end on edges of bins.
    """
    cores = require(model, Density, "the model")._core, require(data, Histogram, "the data")._core
    part = as_fit_range(fit_range)
    core = _core.binned_nll(*cores, part._core, {"rule": rule})
    maker, kept = functools.partial(binned_nll, rule=rule, fit_range=part), part._select(data)
    return _of_density(Loss._made(core, maker, model, kept), model, kept, part)


def least_squares(
    curve: Quantity, data: Data, y: Observable | str, error: QuantityLike | str = 1.0
) -> Loss:
    """Half of chi-squared: the sum of ((y - curve) / error)**2 / 2 over the rows in range.

    `y` and `error` may name columns.
    """
    target = Observable(y) if isinstance(y, str) else require(y, Observable, "y")
    spread = Observable(error) if isinstance(error, str) else error
    parts = [each for each in (curve, target, spread) if isinstance(each, Quantity)]
    columns = tuple(x for part in parts for x in part.observables)
    rows = as_dataset(data, columns)
    core = _core.least_squares(core_of(curve), rows._core, target._core, core_of(spread))
    loss = Loss._made(core, least_squares, curve, rows, target, spread)
    loss._columns, loss._data = columns, rows
    return loss


def custom_loss(nll: Quantity) -> Loss:
    """Any function of parameters as a loss; see `derived`."""
    return Loss._made(_core.custom_loss(core_of(nll)), custom_loss, nll)


def _measured(given: ArrayLike) -> Floats:
    return to_array(given, DTYPES["float64"], "the measured values").copy()


def gaussian_constraint(
    quantity: Quantity, measured: ArrayLike, error: Quantity | ArrayLike
) -> Loss:
    """((quantity - measured) / error)**2 / 2. Toys draw each constraint's measured value anew.

    The elements of an array are measured independently; `measured` and `error` are then each one
    number or an array of its shape. An error that depends on parameters adds log(error).
    """
    centres, width = _measured(measured), as_quantity(error)
    core = _core.gaussian_constraint(core_of(quantity), centres, core_of(width))
    return Loss._made(core, gaussian_constraint, quantity, centres, width)


def correlated_constraint(
    quantities: Iterable[Quantity] | Quantity, measured: ArrayLike, covariance: ArrayLike
) -> Loss:
    """Gaussian measurements of several quantities or an array, with their covariance matrix."""
    listed = [quantities] if isinstance(quantities, Quantity) else list(quantities)
    centres = to_vector(measured, "the measured values").copy()
    matrix = to_array(covariance, DTYPES["float64"], "the covariance").flatten()
    core = _core.gaussian_constraint([core_of(each) for each in listed], centres, matrix)
    return Loss._made(core, correlated_constraint, listed, centres, matrix)


def poisson_constraint(mean: Quantity, count: ArrayLike) -> Loss:
    """mean - count * log(mean), summed over an array. The count need not be whole."""
    counts = _measured(count)
    core = _core.poisson_constraint(core_of(mean), counts)
    return Loss._made(core, poisson_constraint, mean, counts)


def log_normal_constraint(
    quantity: Quantity, measured: ArrayLike, log_error: Quantity | ArrayLike
) -> Loss:
    """(log(quantity / measured) / log_error)**2 / 2; otherwise as `gaussian_constraint`."""
    centres, width = _measured(measured), as_quantity(log_error)
    core = _core.log_normal_constraint(core_of(quantity), centres, core_of(width))
    return Loss._made(core, log_normal_constraint, quantity, centres, width)


def constraint(density: Density, measured: float) -> Loss:
    """-log(density(measured)), for any density of one observable."""
    core = _core.constraint(require(density, Density, "the density")._core, float(measured))
    return Loss._made(core, constraint, density, measured)


def asimov(loss: Loss) -> Loss:
    """The same model with the data that the parameters' current values predict, in constraints too.

    The data have no fluctuations, so its minimum is at those values.
    """
    core = _core.asimov(require(loss, Loss, "the loss")._core)
    return Loss._made(core, _asimov_at, loss, [(p, p.__getstate__()) for p in loss.parameters])


def _asimov_at(loss: Loss, states: list[tuple[Parameter, Any]]) -> Loss:
    present = [(parameter, parameter.__getstate__()) for parameter, _ in states]
    try:
        for parameter, state in states:
            parameter.__setstate__(state)
        return asimov(loss)
    finally:
        for parameter, state in present:
            parameter.__setstate__(state)
