"""What a fit found."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NoReturn, Self, overload

import numpy as np

from .. import _core
from .._convert import Array, Floats, Path, path_of, require
from .._errors import ModelError
from ._handle import html_table
from ._losses import Loss
from ._parameter_array import ParameterArray
from ._quantities import Parameter

MOST_COPIED = 4000
MOST_NAMES_SHOWN = 20


@dataclass(frozen=True)
class Interval:
    """The ends themselves, not their distances from the best value; NaN if the search failed.

    An end that is at the parameter's limit is no crossing of the level.
    """

    lower: float
    upper: float
    lower_at_limit: bool
    upper_at_limit: bool


@dataclass(frozen=True)
class FittedParameter:
    """The error is NaN at a limit or after a failed fit, and infinite along a flat direction."""

    name: str
    value: float
    error: float
    limits: tuple[float, float]
    at_limit: bool
    interval: Interval | None


@dataclass(frozen=True, eq=False)
class FittedArray:
    """Those of a ParameterArray's elements, in its shape. A fixed one has the error 0."""

    name: str
    value: Floats
    error: Floats
    at_limit: Array


def name_of(parameter: Parameter | str) -> str:
    if isinstance(parameter, str):
        return parameter
    return require(parameter, Parameter, "a parameter that is not given by name").name


class _Shared(dict[str, float]):
    """A dict that refuses changes, so that all readers can share it. Its copies are plain."""

    def _refuse(self, *_arguments: Any, **_keywords: Any) -> NoReturn:
        raise TypeError("the values and errors of a large fit are read-only; change a copy()")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self.copy(),)

    def handed_out(self) -> dict[str, float]:
        """Copying a long one would make a loop over `result.values[name]` quadratic."""
        return self.copy() if len(self) <= MOST_COPIED else self


class Stored:
    """Plain data of the extension's, with a table and a file format."""

    _kind: ClassVar[Any]

    def __init__(self, core: Any) -> None:
        self._core = core

    def to_json(self) -> str:
        """Versioned JSON that keeps every digit."""
        return self._core.to_json()

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Reads what `to_json` gave. Raises FileError for any other text."""
        return cls(cls._kind.from_json(require(text, str, "the text")))

    def save(self, path: Path) -> None:
        """Writes `to_json` to a file."""
        self._core.save(path_of(path))

    @classmethod
    def load(cls, path: Path) -> Self:
        """Reads what `save`, the C++ library or the command wrote."""
        return cls(cls._kind.load(path_of(path)))

    def __repr__(self) -> str:
        return self._core.table().rstrip("\n")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_json, (self.to_json(),)


class FitResult(Stored):
    """What a fit found. `result[parameter]` or `result["name"]` gives a FittedParameter.

    For a ParameterArray it gives a FittedArray.

    Attributes:
        status: "converged", "saddle", "stalled", "out_of_evaluations" or "not_finite".
        nll, initial_nll: the loss at the end and at the start.
        distance: the estimated fall of the loss that remains.
        events: the sum of the weights of the events, or of the counts of the bins.
        evaluations: the passes over the data.
        parameters, fixed: the free parameters, and the values of the others, by name.
        error_method: the source of the errors: "none", "hesse", "sandwich" or "scatter".
        covariance: NaN for parameters without a finite error; None if no errors were computed,
            or only those were kept: see the option `covariance` of `minimize`.
        flat_directions: changes of the parameters that leave the loss unchanged.
        warnings: a sentence for each thing that you should know.
    """

    _kind = _core.FitResult

    def __init__(self, core: Any) -> None:
        """Results come from `minimize`, `load` and `from_json`."""
        super().__init__(core)
        self.status: str = core.status
        self.nll: float = core.nll
        self.initial_nll: float = core.initial_nll
        self.distance: float = core.distance
        self.events: float = core.events
        self.evaluations: int = core.evaluations
        self.parameters: dict[str, FittedParameter] = {
            name: FittedParameter(name, value, error, limits, at_limit, ends and Interval(*ends))
            for name, value, error, limits, at_limit, ends in core.parameters
        }
        self.fixed: dict[str, float] = dict(core.fixed)
        self.error_method: str = core.error_method
        count, flat = len(self.parameters), core.covariance
        self.covariance: Floats | None = flat.reshape(count, count) if flat.size else None
        self.flat_directions: list[Floats] = core.flat_directions
        self.warnings: list[str] = core.warnings

    @property
    def converged(self) -> bool:
        """A fit that fails raises nothing, so check this."""
        return self.status == "converged"

    @cached_property
    def _values(self) -> _Shared:
        return _Shared((name, fitted.value) for name, fitted in self.parameters.items())

    @cached_property
    def _errors(self) -> _Shared:
        return _Shared((name, fitted.error) for name, fitted in self.parameters.items())

    @property
    def values(self) -> dict[str, float]:
        """Those of the free parameters, by name. Above 4000 of them it is read-only."""
        return self._values.handed_out()

    @property
    def errors(self) -> dict[str, float]:
        """Those of the free parameters, by name. Above 4000 of them it is read-only."""
        return self._errors.handed_out()

    @cached_property
    def correlation(self) -> Floats | None:
        """The covariance, scaled to a diagonal of 1; None if no errors were computed.

        Raises ModelError if the fit has kept errors but no covariance.
        """
        if self.covariance is None:
            if self.error_method != "none" and self.parameters:
                raise ModelError(
                    'correlation: the fit has kept only errors; fit with covariance="full", or '
                    "--covariance full"
                )
            return None
        with np.errstate(invalid="ignore", divide="ignore"):
            errors = np.sqrt(np.diag(self.covariance))
            return self.covariance / np.outer(errors, errors)

    def apply(self, loss: Loss) -> None:
        """Gives its values to the parameters of `loss` that have the same names."""
        self._core.apply(require(loss, Loss, "the loss")._core)

    def _of_array(self, array: ParameterArray) -> FittedArray:
        def row(name: str) -> tuple[float, float, bool]:
            if name in self.fixed:
                return self.fixed[name], 0.0, False
            fitted = self[name]
            return fitted.value, fitted.error, fitted.at_limit

        columns = zip(*(row(element.name) for element in array.parameters), strict=True)
        return FittedArray(array.name, *(np.reshape(each, array.shape) for each in columns))

    @overload
    def __getitem__(self, parameter: Parameter | str) -> FittedParameter: ...
    @overload
    def __getitem__(self, parameter: ParameterArray) -> FittedArray: ...
    def __getitem__(
        self, parameter: Parameter | ParameterArray | str
    ) -> FittedParameter | FittedArray:
        if isinstance(parameter, ParameterArray):
            return self._of_array(parameter)
        name = name_of(parameter)
        if name not in self.parameters:
            names = list(itertools.islice(self.parameters, MOST_NAMES_SHOWN))
            more = " and more" if len(names) < len(self.parameters) else ""
            raise KeyError(f"the fit had no free parameter {name!r}, only {names}{more}")
        return self.parameters[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.parameters)

    def __contains__(self, parameter: Parameter | str) -> bool:
        return name_of(parameter) in self.parameters

    def _repr_html_(self) -> str:
        rows: list[tuple[object, ...]] = []
        for p in self.parameters.values():
            interval = f"[{p.interval.lower:.6g}, {p.interval.upper:.6g}]" if p.interval else ""
            rows.append((p.name, p.value, "at limit" if p.at_limit else f"{p.error:.3g}", interval))
        rows += [(name, value, "fixed", "") for name, value in self.fixed.items()]
        caption = f"{self.status} after {self.evaluations} evaluations: NLL {self.nll:.12g}"
        header = "parameter", "value", "error", "interval" * any(row[3] for row in rows)
        return html_table(caption, header, rows, self.warnings)
