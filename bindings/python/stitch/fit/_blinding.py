"""Parameters whose fitted values stay hidden until an analysis is final."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, overload

from .. import _core
from .._convert import require
from ._quantities import Parameter, Quantity, parameters_from
from ._results import FitResult


@dataclass(frozen=True)
class Blinding:
    """blinded = sign * true + offset, where the offset lies between -scale and scale.

    The sign is 1 unless `hides_sign`. Both follow from these fields and the parameter's name alone,
    and are the same on every machine and in every release.
    """

    secret: str = field(repr=False)
    scale: float
    hides_sign: bool = False

    def _core(self) -> Any:
        secret = require(self.secret, str, "the secret")
        return _core.Blinding(secret, float(self.scale), bool(self.hides_sign))


class BlindParameter(Quantity):
    """The true value of a parameter, for models to use.

    What fits vary and results list is `blinded`, an ordinary Parameter named NAME_blinded. That
    starts at `start`, so the true value starts up to the scale away from it, or from its negative.
    It has no limits, since reaching a known one would show the offset.

    Losses use the true value. Whatever else would, such as `value`, `propagate`, `pdf` and plots of
    the model, raises ModelError outside `with show_blinded():`. A pickle holds the secret.
    """

    __slots__ = ("_blinded",)

    def __init__(self, name: str, start: float, blinding: Blinding) -> None:
        settings = require(blinding, Blinding, "the blinding")._core()
        self._core = _core.BlindParameter(require(name, str, "the name"), float(start), settings)
        self._recipe = BlindParameter, (name, float(start), blinding)
        (self._blinded,) = parameters_from([self._core.blinded()], self._named)

    @property
    def blinded(self) -> Parameter:
        """The parameter to look up in results, and to fix, scan or profile."""
        return self._blinded

    def _named(self, _name: str) -> Parameter:
        return self._blinded

    def __repr__(self) -> str:
        return f"<BlindParameter {self.name}: {self._blinded!r}>"

    def __getstate__(self) -> Any:
        return self._blinded

    def __setstate__(self, blinded: Any) -> None:
        """Unpickling that handle has given it its state."""


@contextlib.contextmanager
def show_blinded() -> Iterator[None]:
    """Lets this thread evaluate, sample and plot models with their true values.

    Results and parameters stay blinded.
    """
    shown = _core.ShowBlinded()
    try:
        yield
    finally:
        shown.end()


@overload
def unblind(blinded: FitResult, name: str, blinding: Blinding) -> FitResult: ...
@overload
def unblind(blinded: float, name: str, blinding: Blinding) -> float: ...
def unblind(blinded: FitResult | float, name: str, blinding: Blinding) -> FitResult | float:
    """The true value for a blinded one, or a result with `name` in place of NAME_blinded.

    Another `blinding` than that of the fit gives a wrong value, which nothing can detect.
    """
    key = require(name, str, "the name"), require(blinding, Blinding, "the blinding")._core()
    if isinstance(blinded, FitResult):
        return FitResult(_core.unblind(blinded._core, *key))
    return _core.unblind(float(blinded), *key)
