"""Densities of your own shapes."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np

from .._convert import require, require_each
from .._errors import ModelError
from .._graph import Operand
from ._density import Density
from ._quantities import Observable, Quantity, QuantityLike, derived
from ._shapes import _make, _quantities


def custom(
    arguments: Quantity | Iterable[QuantityLike],
    shape: Callable[..., Operand] | None = None,
    *,
    conditions: Iterable[Observable] = (),
) -> Density:
    """Your own shape, normalised numerically over all its observables but `conditions`.

    Give a Quantity, or the arguments and the function of `derived`, which runs once:

        custom([phi, a], lambda phi, a: 1 + a * np.cos(phi))
    """
    if shape is not None:
        listed = [arguments] if isinstance(arguments, Quantity) else _quantities(arguments)
        arguments = derived(listed, shape)
        if arguments.shape and not any(map(np.shape, listed)):
            raise ModelError(
                f"custom: the shape must be a scalar, not {arguments.shape}; reduce it"
            )
    quantity = require(arguments, Quantity, "a shape that is given without a function")
    return _make("custom", quantity, require_each(conditions, Observable, "the conditions"))
