"""Line shapes and angular functions.

`s` is a squared invariant mass, and must be positive. Any unit of mass will do, with radii in its
inverse.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from .. import _core
from .._convert import integer, require
from ._complex_quantities import ComplexLike, ComplexQuantity, complex_core_of
from ._handle import Handle
from ._quantities import Quantity, QuantityLike, core_of


def small_integer(given: int, what: str) -> int:
    """One that fits an int of C++, which then checks its range."""
    return integer(given, what, -(2**31), 2**31 - 1)


class TwoBody(Handle):
    """The two particles that a resonance decays to.

    `spin` is their orbital angular momentum L, and `radius` that of the barrier factor.
    """

    __slots__ = ()

    def __init__(
        self, mass1: float, mass2: float, spin: int = 0, radius: QuantityLike = 0.0
    ) -> None:
        given = float(mass1), float(mass2), small_integer(spin, "the spin")
        self._core = _core.TwoBody(*given, core_of(radius))
        self._recipe = TwoBody, (*given, radius)


def _channel(given: TwoBody) -> Any:
    return require(given, TwoBody, "the channel")._core


def breakup_momentum(s: QuantityLike, mass1: float, mass2: float) -> Quantity:
    """The momentum q of either daughter in their rest frame. It is 0 below threshold."""
    core = _core.breakup_momentum(core_of(s), float(mass1), float(mass2))
    return Quantity._made(core, breakup_momentum, s, mass1, mass2)


def barrier_factor(spin: int, momentum: QuantityLike, radius: QuantityLike) -> Quantity:
    """Blatt and Weisskopf's F_L, without the power q**L, and scaled to 1 at q = 0.

    With z = (q radius)**2, its square is 1, 1 / (1 + z), 9 / (9 + 3 z + z**2) and so on.
    """
    core = _core.barrier_factor(small_integer(spin, "the spin"), core_of(momentum), core_of(radius))
    return Quantity._made(core, barrier_factor, spin, momentum, radius)


def phase_space_factor(s: QuantityLike, channel: TwoBody) -> ComplexQuantity:
    """rho = (2 q / sqrt(s)) q**(2 L) F_L**2. Below threshold q is 1j |q|, and F_L is at |q|."""
    core = _core.phase_space_factor(core_of(s), _channel(channel))
    return ComplexQuantity._made(core, phase_space_factor, s, channel)


def breit_wigner_amplitude(
    s: QuantityLike, mass: QuantityLike, width: QuantityLike, channel: TwoBody | None = None
) -> ComplexQuantity:
    """1 / (mass**2 - s - 1j mass width).

    With a `channel` the width runs with its `phase_space_factor`, and is 0 below threshold. For a
    mass below threshold, it is scaled by the magnitude of that factor at the mass.
    """
    running = [] if channel is None else [_channel(channel)]
    core = _core.breit_wigner_amplitude(*map(core_of, (s, mass, width)), *running)
    return ComplexQuantity._made(core, breit_wigner_amplitude, s, mass, width, channel)


def gounaris_sakurai_amplitude(
    s: QuantityLike, mass: QuantityLike, width: QuantityLike, channel: TwoBody
) -> ComplexQuantity:
    """Gounaris and Sakurai's shape for a vector that decays to two pions, in a channel of spin 1.

    It is continued analytically below threshold, and is 1 / mass**2 at s = 0.
    """
    core = _core.gounaris_sakurai_amplitude(*map(core_of, (s, mass, width)), _channel(channel))
    return ComplexQuantity._made(core, gounaris_sakurai_amplitude, s, mass, width, channel)


def flatte_amplitude(
    s: QuantityLike,
    mass: QuantityLike,
    couplings: Iterable[QuantityLike],
    phase_space: Iterable[ComplexLike],
) -> ComplexQuantity:
    """1 / (mass**2 - s - 1j sum of g**2 rho), with a g and a `phase_space_factor` per channel.

    Where a paper writes mass g' rho, g is sqrt(mass g').
    """
    gs, rhos = list(couplings), list(phase_space)
    core = _core.flatte_amplitude(
        core_of(s), core_of(mass), [*map(core_of, gs)], [*map(complex_core_of, rhos)]
    )
    return ComplexQuantity._made(core, flatte_amplitude, s, mass, gs, rhos)


class KMatrix(Handle):
    """Overlapping resonances in coupled channels, which count from 0:

        K[i][j] = factor * (sum over poles of g[i] g[j] / (mass**2 - s) + background[i][j])

    `phase_space` has the rho of each channel: a `phase_space_factor`, or any other function. A pole
    is a pair of its mass and its g for each channel. `background` and `factor` may depend on s.
    The background's entries across the diagonal must be equal numbers, or the same object.
    """

    __slots__ = ()

    def __init__(
        self,
        s: QuantityLike,
        phase_space: Iterable[ComplexLike],
        poles: Iterable[tuple[QuantityLike, Iterable[QuantityLike]]],
        background: Iterable[Iterable[QuantityLike]] = (),
        factor: QuantityLike = 1.0,
    ) -> None:
        rhos, rows = list(phase_space), [list(row) for row in background]
        listed = [(mass, list(couplings)) for mass, couplings in poles]
        self._core = _core.KMatrix(
            core_of(s),
            [*map(complex_core_of, rhos)],
            [_core.KMatrixPole(core_of(mass), [*map(core_of, gs)]) for mass, gs in listed],
            [[*map(core_of, row)] for row in rows],
            core_of(factor),
        )
        self._recipe = KMatrix, (s, rhos, listed, rows, factor)

    def scattering(self, to: int, source: int) -> ComplexQuantity:
        """An element of T = inv(1 - 1j K rho) @ K."""
        core = self._core.scattering(*(integer(i, "a channel", 0) for i in (to, source)))
        return ComplexQuantity._made(core, KMatrix.scattering, self, to, source)

    def production(
        self, channel: int, betas: Iterable[ComplexLike], background: Iterable[ComplexLike] = ()
    ) -> ComplexQuantity:
        """An element of F = inv(1 - 1j K rho) @ P, for the production vector

            P[j] = sum over poles of beta g[j] / (mass**2 - s) + background[j]

        There is a beta for each pole, and a background for each channel or for none.
        """
        lists = list(betas), list(background)
        cores = ([*map(complex_core_of, each)] for each in lists)
        core = self._core.production(integer(channel, "the channel", 0), *cores)
        return ComplexQuantity._made(core, KMatrix.production, self, channel, *lists)


def legendre(degree: int, x: QuantityLike) -> Quantity:
    """The Legendre polynomial of that degree."""
    core = _core.legendre(small_integer(degree, "the degree"), core_of(x))
    return Quantity._made(core, legendre, degree, x)


def wigner_d(j: float, m: float, n: float, cos_theta: QuantityLike) -> Quantity:
    """Wigner's small d, for whole or half spins. d(1, 1, 0) is -sin(theta) / sqrt(2)."""
    core = _core.wigner_d(float(j), float(m), float(n), core_of(cos_theta))
    return Quantity._made(core, wigner_d, j, m, n, cos_theta)


def wigner_rotation(
    j: float,
    m: float,
    n: float,
    alpha: QuantityLike,
    cos_beta: QuantityLike,
    gamma: QuantityLike = 0.0,
) -> ComplexQuantity:
    """Wigner's D, which is exp(-1j m alpha) wigner_d(j, m, n, cos_beta) exp(-1j n gamma)."""
    angles = alpha, cos_beta, gamma
    core = _core.wigner_rotation(float(j), float(m), float(n), *map(core_of, angles))
    return ComplexQuantity._made(core, wigner_rotation, j, m, n, *angles)
