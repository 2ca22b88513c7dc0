"""Confidence intervals from toys, which respect a parameter's physical bounds."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Unpack

import numpy as np

from .. import _core
from .._convert import Array, Floats, integer
from ._handle import html_table
from ._inference import FitOptions, parameter_in
from ._limits import _with_error
from ._losses import Loss
from ._quantities import Parameter
from ._toys import Progress, goes_on


@dataclass(frozen=True, eq=False)
class ConfidenceCurve:
    """All values that were tested, in rising order. `p_values` are 1 - CL.

    Toys whose fits have failed count as extreme, which can only widen the interval.
    """

    values: Floats
    p_values: Floats
    p_value_errors: Floats
    test_statistics: Floats
    toys: Array
    failed_toys: Array


@dataclass(frozen=True, eq=False)
class FeldmanCousinsInterval:
    """The values whose p-value is above 1 - confidence, with Monte Carlo errors of the ends.

    `pieces` is the region from `lower` to `upper`; if there are several, a warning says so. Trust
    none of the numbers unless it has `converged`. `toys` is their number for a value near an end.
    """

    parameter: str
    confidence: float
    curve: ConfidenceCurve = field(repr=False)
    best: float
    lower: float
    upper: float
    lower_error: float
    upper_error: float
    lower_at_limit: bool
    upper_at_limit: bool
    pieces: list[tuple[float, float]]
    converged: bool
    warnings: list[str]
    toys: int

    def _repr_html_(self) -> str:
        caption = f"Interval of {self.parameter} at {100 * self.confidence:g} % confidence"
        ends = _with_error(self.lower, self.lower_error), _with_error(self.upper, self.upper_error)
        header = "best fit", "lower", "upper"
        return html_table(caption, header, [(self.best, *ends)], self.warnings)


def feldman_cousins(
    loss: Loss,
    parameter: Parameter | str,
    *,
    confidence: float = 0.9,
    toys: int = 0,
    min_toys: int = 64,
    seed: int = 0,
    progress: Progress | None = None,
    **options: Unpack[FitOptions],
) -> FeldmanCousinsInterval:
    """The interval of Feldman and Cousins for a free parameter, whose limits are physical bounds.

    Each value is tested by its profile likelihood ratio, against toys that are drawn at the best
    fit with the parameter held there. No parameter is changed.

    Values near an end get `toys` toys, by default 400 / (1 - confidence), and up to 16 times that
    for discrete data. Others get `min_toys`, or as many more as it takes to tell their side. If
    `progress` returns False, Cancelled is raised.
    """
    tested = parameter_in(loss, parameter)
    _core.fit_options(options)  # Refuses those that only other tests have.
    test = _core.test_options(goes_on(progress), None, {**options, "toys": toys, "seed": seed})
    settings = float(confidence), integer(min_toys, "min_toys", 1), test
    rows, *fields = _core.feldman_cousins(loss._core, tested._core, *settings)
    values, p_values, errors, statistics, made, failed = rows.reshape(-1, 6).T
    counts = made.astype(np.int64), failed.astype(np.int64)
    curve = ConfidenceCurve(values, p_values, errors, statistics, *counts)
    return FeldmanCousinsInterval(tested.name, float(confidence), curve, *fields)
