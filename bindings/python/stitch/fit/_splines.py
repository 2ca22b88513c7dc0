"""Piecewise polynomials: splines, and histograms that are smoothed, shifted or morphed."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

from .. import _core
from .._convert import integer, require, require_each, to_vector
from ._data import Histogram
from ._density import Density
from ._quantities import Quantity, QuantityLike, core_of
from ._shapes import _quantities, _quantity

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Spline(Quantity):
    """A cubic B-spline of `x`, such as an acceptance.

    The knots rise, and include both ends once. There are two coefficients more than knots. The
    spline starts at the first coefficient, ends at the last, and stays at those values beyond the
    knots. It lies between the smallest and the largest coefficient.
    """

    __slots__ = ()

    def __init__(
        self, x: QuantityLike, knots: ArrayLike, coefficients: Iterable[QuantityLike] | Quantity
    ) -> None:
        places, listed = to_vector(knots, "the knots").copy(), _quantities(coefficients)
        self._core = _core.Spline(core_of(x), places, [core_of(each) for each in listed])
        self._recipe = Spline, (x, places, listed)


def spline_density(
    x: Quantity, knots: ArrayLike, coefficients: Iterable[QuantityLike] | Quantity
) -> Density:
    """A `Spline` over its integral. Only ratios matter, so make one coefficient a number."""
    places, listed = to_vector(knots, "the knots").copy(), _quantities(coefficients)
    core = _core.spline_density(core_of(x), places, [core_of(each) for each in listed])
    return Density._made(core, spline_density, x, places, listed)


def _order(order: int) -> int:
    return integer(order, "the order", -(2**31), 2**31 - 1)


def interpolated_template(
    x: Quantity | Iterable[Quantity], data: Histogram, *, order: int = 1
) -> Density:
    """Polynomials of degree `order` through the bins' heights at their centres, as in RooHistPdf.

    It is 0 beyond the axes, and where a polynomial dips below 0. `x` has an entry for each axis,
    which may be a function such as `(m - shift) / scale`. The histogram should then reach as far as
    the function can.
    """
    listed = require_each([x] if isinstance(x, Quantity) else x, Quantity, "the entries of x")
    histogram = require(data, Histogram, "the data")._core
    core = _core.interpolated_template([each._core for each in listed], histogram, _order(order))
    return Density._made(core, functools.partial(interpolated_template, order=order), listed, data)


def morphed_template(
    x: Quantity,
    parameter: QuantityLike,
    values: ArrayLike,
    histograms: Iterable[Histogram],
    *,
    morphing: Literal["horizontal", "vertical"] = "horizontal",
    order: int = 1,
) -> Density:
    """The `interpolated_template` of histograms[i] when `parameter` is at values[i].

    Between two of the rising values it adds those two templates, with weights that are linear in
    the parameter. Horizontal morphing first moves and stretches both to an interpolated mean and
    standard deviation, so that a peak moves.
    """
    places = to_vector(values, "the values").copy()
    listed = require_each(histograms, Histogram, "the histograms")
    core = _core.morphed_template(
        core_of(x),
        core_of(_quantity(parameter)),
        places,
        [each._core for each in listed],
        {"morphing": morphing},
        _order(order),
    )
    maker = functools.partial(morphed_template, morphing=morphing, order=order)
    return Density._made(core, maker, x, parameter, places, listed)
