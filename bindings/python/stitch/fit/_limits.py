"""Tests of one free parameter, the signal, where 0 means that there is none.

Fits start from the parameters' current values, and no parameter is changed. A test goes past the
signal's upper limit where it needs to.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, Unpack

from .. import _core
from .._convert import integer
from ._handle import html_table
from ._inference import FitOptions, parameter_in
from ._losses import Loss
from ._quantities import Parameter
from ._toys import Progress, goes_on

Band: TypeAlias = tuple[float, float, float, float, float]
_BAND_HEADER = "observed", "-2σ", "-1σ", "expected", "+1σ", "+2σ"


class HypothesisOptions(FitOptions, total=False):
    """The keyword options of `cls`, `upper_limit` and `significance`, beside those of their fits.

    statistic: "qtilde", the default, keeps the fitted signal from going below 0; "q" lets it be as
        negative as the yields allow.
    toys, seed: toys for each hypothesis. 0, the default, takes the asymptotic formulas, unless they
        put a CLs below exp(-expected signal events); the test then uses 2000 toys and says so.
    asymptotic: takes the formulas however few the events are, as pyhf does.
    progress: as in `run_toys`, but returning False raises Cancelled.
    """

    statistic: Literal["qtilde", "q"]
    toys: int
    seed: int
    asymptotic: bool
    progress: Progress | None


@dataclass(frozen=True)
class ClsResult:
    """The CLs of one value of the signal, which is `cl_sb / cl_b`.

    `expected` is that without a signal, at -2 to 2 standard deviations. Trust none of the numbers
    unless the fits have `converged`. `toys` is their number for each hypothesis, and the errors are
    their Monte Carlo standard errors; all are 0 for an asymptotic result.
    """

    value: float
    observed: float
    expected: Band
    cl_sb: float
    cl_b: float
    test_statistic: float
    converged: bool
    warnings: list[str]
    toys: int
    observed_error: float
    expected_errors: Band
    cl_sb_error: float
    cl_b_error: float

    def _repr_html_(self) -> str:
        return _band_table(f"CLs at {self.value:g}", self)


@dataclass(frozen=True)
class UpperLimit:
    """A limit is NaN, with a warning, where CLs does not fall to 1 - confidence.

    `toys` and the errors are as in `ClsResult`.
    """

    parameter: str
    confidence: float
    observed: float
    expected: Band
    scan: list[ClsResult]
    converged: bool
    warnings: list[str]
    toys: int
    observed_error: float
    expected_errors: Band

    def _repr_html_(self) -> str:
        caption = f"Upper limit on {self.parameter} at {100 * self.confidence:g} % confidence"
        return _band_table(caption, self)


@dataclass(frozen=True)
class Significance:
    """One-sided, in standard deviations. `expected` is the median at `expected_signal`.

    `toys` and the errors are as in `ClsResult`.
    """

    observed: float
    p_value: float
    expected: float
    converged: bool
    warnings: list[str]
    toys: int
    observed_error: float
    p_value_error: float
    expected_signal: float

    def _repr_html_(self) -> str:
        header = "observed", "p-value", f"expected at {self.expected_signal:g}"
        row = (
            _with_error(self.observed, self.observed_error),
            _with_error(self.p_value, self.p_value_error),
            self.expected,
        )
        return html_table("Significance", header, [row], self.warnings)


def _with_error(value: float, error: float) -> float | str:
    return f"{value:.4g} ± {error:.2g}" if error > 0 else value


def _band_table(caption: str, result: ClsResult | UpperLimit) -> str:
    values = result.observed, *result.expected
    errors = result.observed_error, *result.expected_errors
    return html_table(caption, _BAND_HEADER, [map(_with_error, values, errors)], result.warnings)


def _core_options(options: HypothesisOptions, expected_signal: float | None = None) -> Any:
    others = {name: value for name, value in options.items() if name != "progress"}
    return _core.test_options(goes_on(options.get("progress")), expected_signal, others)


def cls(
    loss: Loss, signal: Parameter | str, value: float, **options: Unpack[HypothesisOptions]
) -> ClsResult:
    """The CLs of the hypothesis that `signal` is `value`."""
    tested = parameter_in(loss, signal)._core
    return ClsResult(*_core.cls(loss._core, tested, float(value), _core_options(options)))


def upper_limit(
    loss: Loss,
    signal: Parameter | str,
    *,
    confidence: float = 0.95,
    scan_points: int = 0,
    **options: Unpack[HypothesisOptions],
) -> UpperLimit:
    """The value of `signal` at which CLs falls to 1 - confidence.

    The result's `scan` holds CLs at `scan_points` values, for `plot_limit`. If `toys` is given, the
    limits are interpolated between them, 0 means 12, and more follow if CLs is still too high.
    """
    tested = parameter_in(loss, signal)
    settings = float(confidence), integer(scan_points, "scan_points", 0), _core_options(options)
    observed, expected, points, *rest = _core.upper_limit(loss._core, tested._core, *settings)
    scan = [ClsResult(*point) for point in points]
    return UpperLimit(tested.name, confidence, observed, expected, scan, *rest)


def significance(
    loss: Loss,
    signal: Parameter | str,
    *,
    expected_signal: float | None = None,
    **options: Unpack[HypothesisOptions],
) -> Significance:
    """How strongly the data reject a signal of 0 in favour of a positive one.

    The expected significance is for `expected_signal`. By default that is the value which you or
    the model file last gave the signal; fits do not change it.
    """
    tested = parameter_in(loss, signal)._core
    expected = None if expected_signal is None else float(expected_signal)
    return Significance(*_core.significance(loss._core, tested, _core_options(options, expected)))
