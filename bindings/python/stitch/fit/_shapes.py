"""Shapes, each divided by its integral over the ranges of `x`, and densities made of others.

`x` is an Observable, or a function of observables, over which the shape is then integrated
numerically. Observables in the other arguments are conditions, such as a per-event width.

In a list of coefficients, fractions or yields, an array stands for its elements. Any other argument
that is a vector of size K makes K densities, which a mixture must add up:

    extended_mixture([gaussian(x, means, widths), background], [yields, n_background])

Those that take only quantities are in stitch._families, which the build writes.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from .. import _core
from .._convert import require, require_each
from ._data import Data, Histogram, as_dataset
from ._density import Density
from ._quantities import Observable, Quantity, QuantityLike, as_quantity, core_of


def _converted(argument: Any, parts: list[Density]) -> Any:
    if isinstance(argument, list):
        return [_converted(each, parts) for each in argument]
    if isinstance(argument, Density):
        parts.append(argument)
        return argument._core
    return core_of(argument)


def _make(kind: str, *arguments: Any) -> Density:
    """Calls the extension with quantities, densities and lists of them."""
    parts: list[Density] = []
    cores = _converted(list(arguments), parts)
    if hasattr(_core, kind):
        core = getattr(_core, kind)(*cores)
    else:
        spread = cores.pop() if isinstance(cores[-1], list) else []
        core = _core.density_of_family(kind, cores + spread)
    density = Density._made(core, _make, kind, *arguments)
    density._parts.extend(parts)
    return density


def _observable(x: object) -> Observable:
    return require(x, Observable, "x")


def _quantity(given: QuantityLike) -> QuantityLike:
    if isinstance(given, list):
        raise TypeError("expected one parameter or number, not a list")
    return as_quantity(given)


def _quantities(given: Iterable[QuantityLike] | Quantity) -> list[QuantityLike]:
    if isinstance(given, Quantity | np.ndarray) and given.shape:
        return [as_quantity(given)]
    if not isinstance(given, Iterable):
        raise TypeError(f"expected a list of parameters or numbers, not {type(given).__name__}")
    return [as_quantity(each) for each in given]


def double_crystal_ball(
    x: Quantity,
    mean: QuantityLike,
    width: QuantityLike,
    left_alpha: QuantityLike,
    left_n: QuantityLike,
    right_alpha: QuantityLike,
    right_n: QuantityLike,
    *,
    right_width: QuantityLike | None = None,
) -> Density:
    """A Crystal Ball with a tail on each side. An alpha is positive, or `math.inf` for no tail."""
    right = width if right_width is None else right_width
    sides = [width, left_alpha, left_n, right, right_alpha, right_n]
    return _make("double_crystal_ball", x, mean, sides)


def histogram_template(observables: Observable | Iterable[Observable], data: Histogram) -> Density:
    """Constant within each bin, in proportion to its count over its volume."""
    given = [observables] if isinstance(observables, Observable) else observables
    listed = require_each(given, Observable, "the observables")
    histogram = require(data, Histogram, "the data")._core
    core = _core.histogram_template([x._core for x in listed], histogram)
    return Density._made(core, histogram_template, listed, data)


def kernel_estimate(x: Observable, data: Data, *, bandwidth: float | None = None) -> Density:
    """A Gaussian per event, mirrored at the ends of `x`.

    All have the width `bandwidth`. By default the width adapts: it is narrow at peaks and edges,
    and wide where the density is flat or events are few.
    """
    events = as_dataset(data, [_observable(x)])
    core = _core.kernel_estimate(x._core, events._core, bandwidth and float(bandwidth))
    return Density._made(core, functools.partial(kernel_estimate, bandwidth=bandwidth), x, events)


def mixture(components: Iterable[Density], fractions: Iterable[QuantityLike] | Quantity) -> Density:
    """A weighted sum, with one fraction fewer than components. The last takes what is left."""
    parts = require_each(components, Density, "the components")
    return _make("mixture", parts, _quantities(fractions))


def extended_mixture(
    components: Iterable[Density], yields: Iterable[QuantityLike] | Quantity | None = None
) -> Density:
    """A sum with an expected number of events per component, which may be zero or negative.

    Without `yields`, each component must be extended.
    """
    parts = require_each(components, Density, "the components")
    return _make("extended_mixture", parts, *([] if yields is None else [_quantities(yields)]))


def extended(density: Density, count: QuantityLike) -> Density:
    """`density`, with `count` events expected in the ranges of its observables."""
    return _make("extended", require(density, Density, "the density"), as_quantity(count))


def product(factors: Iterable[Density]) -> Density:
    """The product of densities of different observables, such as p(time | error) p(error)."""
    return _make("product", require_each(factors, Density, "the factors"))


def joint(factors: Iterable[Density]) -> Density:
    """The product of shapes that may share observables, normalised numerically as a whole.

    A condition, such as a per-event width, stays one unless another factor is a density of it.
    """
    return _make("joint", require_each(factors, Density, "the factors"))


def convolution(x: Observable, truth: Density, resolution: Density) -> Density:
    """The density of x = t + u, where t and u follow any two densities of one observable.

    A part is zero beyond its observable's range, unless that observable is `x`: then it goes on.
    """
    parts = require_each([truth, resolution], Density, "truth and resolution")
    return _make("convolution", _observable(x), *parts)
