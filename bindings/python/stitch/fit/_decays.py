"""Decay times of mesons that mix. Densities, normalisations and bins are all in closed form."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from .. import _core
from .._convert import require, require_each
from ._density import Density
from ._quantities import Observable, Quantity, QuantityLike, core_of
from ._shapes import _quantities, _quantity
from ._splines import Spline, interpolated_template, morphed_template, spline_density

__all__ = [
    "Resolution", "Spline", "Tagger", "cp_decay", "interpolated_template", "mixing_decay",
    "morphed_template", "oscillating_decay", "spline_density",
]  # fmt: skip

OneOrMore: TypeAlias = "QuantityLike | Sequence[QuantityLike]"


@dataclasses.dataclass(frozen=True, eq=False)
class Resolution:
    """The error of a measured time, as a sum of Gaussians.

    `widths` are standard deviations, such as `scale * error` for an error that each event has.
    There is one fraction fewer than widths; the last Gaussian takes what is left. `biases` are the
    means of the measured less the true time: one for all, or one for each.
    """

    widths: OneOrMore
    fractions: OneOrMore = ()
    biases: OneOrMore = ()

    def __post_init__(self) -> None:
        for name in ("widths", "fractions", "biases"):
            given = getattr(self, name)
            listed = given if isinstance(given, list | tuple) else [given]
            object.__setattr__(self, name, tuple(_quantities(listed)))


@dataclasses.dataclass(frozen=True, eq=False)
class Tagger:
    """One source of knowledge about the flavour f = +1 or -1 that a meson had at t = 0.

    `tag` is a Category, or a function of one such as `-q`. It is the guess of f, or 0 if there is
    none. A guess is wrong with the probability `mistag + f * mistag_difference / 2`; either may
    depend on an estimate that each event has. `efficiency` is the probability that there is a
    guess. Give it if, and only if, the tag can be 0 and is no condition.
    """

    tag: Quantity
    mistag: QuantityLike = 0.0
    mistag_difference: QuantityLike = 0.0
    efficiency: QuantityLike | None = None


def _cores(*quantities: Any) -> list[Any]:
    return [core_of(_quantity(each)) for each in quantities]


def _options(
    delta_m: QuantityLike,
    delta_gamma: QuantityLike,
    resolution: Resolution | QuantityLike,
    acceptance: Spline | None,
    two_sided: bool,
    conditions: list[Observable],
) -> Any:
    blur: Any = resolution if isinstance(resolution, Resolution) else Resolution(resolution)
    return _core.decay_options(
        *_cores(delta_m, delta_gamma),
        _cores(*blur.widths),
        _cores(*blur.fractions),
        _cores(*blur.biases),
        None if acceptance is None else require(acceptance, Spline, "the acceptance")._core,
        require(two_sided, bool, "two_sided"),
        [each._core for each in conditions],
    )


def _taggers(given: Tagger | Iterable[Tagger]) -> list[Tagger]:
    return require_each([given] if isinstance(given, Tagger) else given, Tagger, "the taggers")


def _tagging(taggers: list[Tagger], production_asymmetry: QuantityLike) -> Any:
    def fields(one: Tagger) -> tuple[Any, ...]:
        efficiency = None if one.efficiency is None else _cores(one.efficiency)[0]
        return (*_cores(one.tag, one.mistag, one.mistag_difference), efficiency)

    return _core.tagging([fields(one) for one in taggers], *_cores(production_asymmetry))


def _remade(maker: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Density:
    """Keywords are arguments here, so that a deep copy copies them too."""
    return maker(*arguments, **keywords)


def _made(core: Any, maker: Any, *arguments: Any, **keywords: Any) -> Density:
    return Density._made(core, _remade, maker, arguments, keywords)


def oscillating_decay(
    t: Observable,
    lifetime: QuantityLike,
    *,
    cosh: QuantityLike = 1.0,
    sinh: QuantityLike = 0.0,
    cos: QuantityLike = 0.0,
    sin: QuantityLike = 0.0,
    delta_m: QuantityLike = 0.0,
    delta_gamma: QuantityLike = 0.0,
    resolution: Resolution | QuantityLike = 0.0,
    acceptance: Spline | None = None,
    two_sided: bool = False,
    conditions: Iterable[Observable] = (),
) -> Density:
    """exp(-|t| / lifetime) times four terms, seen with a resolution and an acceptance: RooBDecay.

    `cosh` and `sinh` are the coefficients of those functions of delta_gamma t / 2, and `cos` and
    `sin` of delta_m t. `resolution` may be the width of one Gaussian. With `two_sided` the true
    time can be negative.

    It is a density of `t` and of each Category that only the coefficients depend on, unless that is
    among `conditions`. All other observables are conditions.
    """
    given = require_each(conditions, Observable, "the conditions")
    core = _core.oscillating_decay(
        require(t, Observable, "t")._core,
        *_cores(lifetime, cosh, sinh, cos, sin),
        _options(delta_m, delta_gamma, resolution, acceptance, two_sided, given),
    )
    return _made(
        core, oscillating_decay, t, lifetime, cosh=cosh, sinh=sinh, cos=cos, sin=sin,
        delta_m=delta_m, delta_gamma=delta_gamma, resolution=resolution, acceptance=acceptance,
        two_sided=two_sided, conditions=given,
    )  # fmt: skip


def cp_decay(
    t: Observable,
    lifetime: QuantityLike,
    taggers: Tagger | Iterable[Tagger],
    *,
    delta_m: QuantityLike,
    s: QuantityLike = 0.0,
    c: QuantityLike = 0.0,
    a_delta_gamma: QuantityLike = 0.0,
    delta_gamma: QuantityLike = 0.0,
    production_asymmetry: QuantityLike = 0.0,
    resolution: Resolution | QuantityLike = 0.0,
    acceptance: Spline | None = None,
    two_sided: bool = False,
    conditions: Iterable[Observable] = (),
) -> Density:
    """An `oscillating_decay` to a CP eigenstate: cosh + a_delta_gamma sinh + f (s sin - c cos).

    So f = +1 is an anti-B at t = 0, as when the other meson at a B factory is tagged as a B. If
    your tags are +1 for a signal B, as LHCb's are, give `Tagger(-q, ...)`. Mesons are made in
    proportion to 1 + f * production_asymmetry.
    """
    listed, given = _taggers(taggers), require_each(conditions, Observable, "the conditions")
    core = _core.cp_decay(
        require(t, Observable, "t")._core,
        *_cores(lifetime, s, c, a_delta_gamma),
        _tagging(listed, production_asymmetry),
        _options(delta_m, delta_gamma, resolution, acceptance, two_sided, given),
    )
    return _made(
        core, cp_decay, t, lifetime, listed, delta_m=delta_m, s=s, c=c, a_delta_gamma=a_delta_gamma,
        delta_gamma=delta_gamma, production_asymmetry=production_asymmetry, resolution=resolution,
        acceptance=acceptance, two_sided=two_sided, conditions=given,
    )  # fmt: skip


def mixing_decay(
    t: Observable,
    lifetime: QuantityLike,
    taggers: Tagger | Iterable[Tagger],
    *,
    delta_m: QuantityLike,
    flavour: QuantityLike = 1.0,
    delta_gamma: QuantityLike = 0.0,
    production_asymmetry: QuantityLike = 0.0,
    resolution: Resolution | QuantityLike = 0.0,
    acceptance: Spline | None = None,
    two_sided: bool = False,
    conditions: Iterable[Observable] = (),
) -> Density:
    """An `oscillating_decay` to a state that shows the flavour: cosh + f * flavour * cos.

    `flavour` is a Category of +1 and -1, or a function of categories, and equals f if the meson has
    not mixed. Leave it out if the tag itself is +1 for unmixed and -1 for mixed events.
    """
    listed, given = _taggers(taggers), require_each(conditions, Observable, "the conditions")
    core = _core.mixing_decay(
        require(t, Observable, "t")._core,
        *_cores(lifetime, flavour),
        _tagging(listed, production_asymmetry),
        _options(delta_m, delta_gamma, resolution, acceptance, two_sided, given),
    )
    return _made(
        core, mixing_decay, t, lifetime, listed, delta_m=delta_m, flavour=flavour,
        delta_gamma=delta_gamma, production_asymmetry=production_asymmetry, resolution=resolution,
        acceptance=acceptance, two_sided=two_sided, conditions=given,
    )  # fmt: skip
