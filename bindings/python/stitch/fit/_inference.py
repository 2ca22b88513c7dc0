"""Minimisers, profiles and what follows from a fit.

The profile of a loss is its minimum over the other free parameters, less that of `best`, a
converged fit of the same loss and data. Only `minimize` changes parameters. For weighted data, and
with scatter errors, it is scaled so that a rise of 1/2 still marks one standard deviation.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Unpack

import numpy as np

from .. import _core
from .._convert import Array, Floats, integer, require, to_vector
from .._session import SessionOptions
from ._data import Data, Weights, as_dataset
from ._density import Density
from ._fit_range import FitRangeLike, as_fit_range
from ._handle import html_table
from ._losses import Loss
from ._quantities import Parameter, Quantity, core_of
from ._results import FitResult, Interval

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class FitOptions(SessionOptions, total=False):
    """The keyword options of whatever fits, beside those of its sessions.

    method: "auto" is Newton's method on the exact Hessian; for least squares, Levenberg-Marquardt.
    errors: "auto" is "sandwich" for weighted data and otherwise "hesse". "scatter" is for least
        squares with unknown errors, and "profile" adds a MINOS interval for each parameter.
    covariance: "full" keeps the whole matrix, of 8 n**2 bytes for n free parameters, and "none"
        only each one's error. "auto" is "full" up to 4000 free parameters.
    tolerance: the fit ends when the loss is estimated to be this close to its minimum; 1e-9.
    max_evaluations: the most passes over the data that the whole search may take; 0, the
        default, allows 30000 for each start.
    starts, start_seed: the fit also starts from `starts - 1` random points of that seed, and keeps
        the lowest minimum; 1 and 0.
    """

    method: Literal["auto", "newton", "levenberg_marquardt", "lbfgs"]
    errors: Literal["auto", "none", "hesse", "sandwich", "scatter", "profile"]
    covariance: Literal["auto", "full", "none"]
    tolerance: float
    max_evaluations: int
    starts: int
    start_seed: int


@dataclass(frozen=True, eq=False)
class Scan:
    """A profile. `delta_nll` is negative where the scan has found a lower minimum."""

    parameter: str
    values: Floats
    delta_nll: Floats
    converged: Array

    def _repr_html_(self) -> str:
        rows = zip(self.values, self.delta_nll, self.converged, strict=True)
        return html_table("Profile", (self.parameter, "rise of the NLL", "converged"), rows)


@dataclass(frozen=True, eq=False)
class Contour:
    """Points in order, anticlockwise, around a region. Where `at_limit`, a limit cuts it off."""

    parameters: tuple[str, str]
    x: Floats
    y: Floats
    at_limit: Array
    converged: Array


@dataclass(frozen=True)
class Estimate:
    """Floats, or arrays of the quantity's shape.

    The error is infinite if the quantity changes along a flat direction of the fit.
    """

    value: Any
    error: Any


@dataclass(frozen=True)
class GoodnessOfFit:
    """Twice the log-likelihood ratio to a model that predicts each measurement exactly."""

    chi_squared: float
    degrees_of_freedom: int
    p_value: float


def parameter_in(loss: Loss, parameter: Parameter | str) -> Parameter:
    require(loss, Loss, "the loss")
    if isinstance(parameter, str):
        return loss.parameter(parameter)
    return require(parameter, Parameter, "a parameter that is not given by name")


def _cores(loss: Loss, best: FitResult, *parameters: Parameter | str) -> list[Any]:
    given = require(loss, Loss, "the loss"), require(best, FitResult, "the best fit")
    return [each._core for each in given] + [parameter_in(loss, p)._core for p in parameters]


def minimize(loss: Loss, **options: Unpack[FitOptions]) -> FitResult:
    """Minimises over the free parameters, from their current values, and leaves them at the best.

    A fit that fails raises nothing: see `converged` and `warnings` in the result.
    """
    core = require(loss, Loss, "the loss")._core
    return FitResult(_core.minimize(core, _core.fit_options(options)))


def profile_interval(
    loss: Loss,
    best: FitResult,
    parameter: Parameter | str,
    *,
    sigmas: float = 1.0,
    **options: Unpack[FitOptions],
) -> Interval:
    """The MINOS interval: where the profile has risen by sigmas**2 / 2."""
    cores = _cores(loss, best, parameter)
    return Interval(*_core.profile_interval(*cores, float(sigmas), _core.fit_options(options)))


def scan(
    loss: Loss,
    best: FitResult,
    parameter: Parameter | str,
    values: ArrayLike,
    **options: Unpack[FitOptions],
) -> Scan:
    """The profile at each of `values`. The parameter may be a fixed one."""
    cores, points = _cores(loss, best, parameter), to_vector(values, "the values")
    rows = np.array(_core.scan(*cores, points, _core.fit_options(options))).reshape(-1, 3)
    return Scan(cores[2].name(), rows[:, 0], rows[:, 1], rows[:, 2] != 0)


def contour(
    loss: Loss,
    best: FitResult,
    x: Parameter | str,
    y: Parameter | str,
    *,
    coverage: float = math.erf(math.sqrt(0.5)),
    count: int = 48,
    **options: Unpack[FitOptions],
) -> Contour:
    """`count` points around the region that holds two parameters with probability `coverage`."""
    cores, settings = _cores(loss, best, x, y), (float(coverage), integer(count, "the count", 0))
    rows = np.array(_core.contour(*cores, *settings, _core.fit_options(options))).reshape(-1, 4)
    names = cores[2].name(), cores[3].name()
    return Contour(names, rows[:, 0], rows[:, 1], rows[:, 2] != 0, rows[:, 3] != 0)


def propagate(result: FitResult, quantity: Quantity) -> Estimate:
    """A function of parameters at the result's values, with its error from exact derivatives.

    One of several free parameters raises ModelError if the fit has kept no covariance.
    """
    core = require(result, FitResult, "the result")._core
    estimates, shape = _core.propagate_elements(core, core_of(quantity)), np.shape(quantity)
    return Estimate(*np.array(estimates).T.reshape(2, *shape)) if shape else Estimate(*estimates[0])


def propagate_covariance(result: FitResult, quantities: Iterable[Quantity] | Quantity) -> Floats:
    """The covariance matrix of several functions of parameters, or of the elements of arrays."""
    listed = [quantities] if isinstance(quantities, Quantity) else quantities
    core, cores = require(result, FitResult, "the result")._core, list(map(core_of, listed))
    matrix = _core.propagate_covariance(core, cores)
    return matrix.reshape(math.isqrt(matrix.size), math.isqrt(matrix.size))


def sweights(
    model: Density, data: Data, *, weights: Weights = None, fit_range: FitRangeLike = None
) -> Floats:
    """The sWeights of an extended mixture: a row per component.

    Shapes are taken as they are, and the yields are fitted to `data` anew; no parameter changes.
    Raises ModelError if free shape parameters are far from their fit to `data`. Events beyond
    a `fit_range` get 0.
    """
    require(model, Density, "the model")
    events = as_dataset(data, model.observables + model.conditions, weights, copy=False)
    return np.array(_core.sweights(model._core, events._core, as_fit_range(fit_range)._core))


def goodness_of_fit(loss: Loss, best: FitResult) -> GoodnessOfFit:
    """How well a binned or least-squares loss is described by the values in `best`.

    Where bins expect too few events for the chi-squared distribution, the p-value comes from toys.
    If it then depends on whether a constrained array holds random effects, ModelError gives both.
    """
    return GoodnessOfFit(*_core.goodness_of_fit(*_cores(loss, best)))
