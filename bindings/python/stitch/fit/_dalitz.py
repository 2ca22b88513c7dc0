"""The kinematics of three-body decays, and the amplitudes of their resonances."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _core
from .._convert import DTYPES, Array, integer, require_each, to_array
from .._errors import ModelError
from ._complex_quantities import ComplexQuantity
from ._data import Dataset
from ._handle import Handle
from ._line_shapes import TwoBody, small_integer
from ._quantities import Observable, Quantity, QuantityLike, core_of, observables_from

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def _quantity_of(owner: Handle, name: str) -> Quantity:
    return Quantity._made(getattr(owner._core, name)(), _quantity_of, owner, name)


def _observable_of(dalitz: Dalitz, name: str) -> Observable:
    return next(x for x in dalitz._observables if x.name == name)


class Dalitz(Handle):
    """The decay of a particle into the daughters 1, 2 and 3.

    Its observables are the squared masses s12 and s13, whose ranges are the sides of the rectangle
    around the allowed region. `names` are those of their columns.
    """

    __slots__ = ("_observables",)

    def __init__(
        self,
        parent_mass: float,
        daughter_masses: Iterable[float],
        names: Iterable[str] = ("s12", "s13"),
    ) -> None:
        masses = tuple(map(float, daughter_masses))
        listed = require_each([names] if isinstance(names, str) else names, str, "the names")
        if (len(masses), len(listed)) != (3, 2):
            raise ModelError(
                f"Dalitz: give 3 daughters' masses and 2 names, not {len(masses)} and {len(listed)}"
            )
        self._core = _core.Dalitz(float(parent_mass), masses, listed)
        self._recipe = Dalitz, (float(parent_mass), masses, listed)
        getter = functools.partial(_observable_of, self)
        self._observables = observables_from(self._core.observables(), getter)

    @property
    def parent_mass(self) -> float:
        """As it was given."""
        return self._recipe[1][0]

    @property
    def daughter_masses(self) -> tuple[float, float, float]:
        """As they were given."""
        return self._recipe[1][1]

    @property
    def s12(self) -> Observable:
        """The squared mass of the daughters 1 and 2."""
        return self._observables[0]

    @property
    def s13(self) -> Observable:
        """The squared mass of the daughters 1 and 3."""
        return self._observables[1]

    @property
    def s23(self) -> Quantity:
        """The third squared mass. Where it would be below its threshold, it is the threshold."""
        return _quantity_of(self, "s23")

    def contains(self, s12: ArrayLike, s13: ArrayLike) -> Array:
        """Whether each point is in the allowed region."""
        x, y = np.broadcast_arrays(*(to_array(s, DTYPES["float64"], "a mass") for s in (s12, s13)))
        return self._core.contains(x.flatten(), y.flatten()).reshape(x.shape) != 0

    def inside(self, value: QuantityLike = 1.0) -> Quantity:
        """`value` in the allowed region, and 0 beyond, even where `value` is undefined.

        A flat background is `custom(dalitz.inside())`.
        """
        return Quantity._made(self._core.inside(core_of(value)), Dalitz.inside, self, value)

    def phase_space(self, count: int, *, seed: int) -> Dataset:
        """Events that are uniform over the whole allowed region."""
        given = integer(count, "the count", 0), integer(seed, "the seed", 0, 2**64 - 1)
        return Dataset._of(self._core.phase_space(*given))

    def pair(
        self, a: int, b: int, radius: QuantityLike = 0.0, parent_radius: QuantityLike = 0.0
    ) -> DalitzPair:
        """Two of the daughters 1, 2 and 3, as a resonance's.

        The radii are those of the barrier factors in its decay and in the parent's.
        """
        daughters = small_integer(a, "a daughter"), small_integer(b, "a daughter")
        core = self._core.pair(*daughters, core_of(radius), core_of(parent_radius))
        return DalitzPair._made(core, Dalitz.pair, self, a, b, radius, parent_radius)

    def __repr__(self) -> str:
        return f"Dalitz({self.parent_mass}, {self.daughter_masses})"

    def __getstate__(self) -> Any:
        return [x.__getstate__() for x in self._observables]

    def __setstate__(self, states: Any) -> None:
        for x, state in zip(self._observables, states, strict=True):
            x.__setstate__(state)


class DalitzPair(Handle):
    """Two daughters a and b of a three-body decay, whose third daughter is the spectator c.

    The helicity angle theta lies between a and c in the rest frame of the pair. So swapping a and b
    changes the sign of cos(theta), and of the amplitudes of odd spin. Beyond the allowed region the
    quantities here have no meaning, but stay finite.
    """

    __slots__ = ()

    @property
    def s(self) -> Quantity:
        """The pair's squared mass."""
        return _quantity_of(self, "s")

    @property
    def cos_helicity(self) -> Quantity:
        """cos(theta)."""
        return _quantity_of(self, "cos_helicity")

    @property
    def momentum(self) -> Quantity:
        """The momentum q of a in the rest frame of the pair."""
        return _quantity_of(self, "momentum")

    @property
    def spectator_momentum(self) -> Quantity:
        """The momentum p of c in the rest frame of the pair."""
        return _quantity_of(self, "spectator_momentum")

    @property
    def momentum_in_parent(self) -> Quantity:
        """The momentum of c in the rest frame of the parent."""
        return _quantity_of(self, "momentum_in_parent")

    @property
    def m_prime(self) -> Quantity:
        """Of the square Dalitz plot: acos(2 (m - m_min) / (m_max - m_min) - 1) / pi."""
        return _quantity_of(self, "m_prime")

    @property
    def theta_prime(self) -> Quantity:
        """Of the square Dalitz plot: theta / pi."""
        return _quantity_of(self, "theta_prime")

    @property
    def square_jacobian(self) -> Quantity:
        """The area in s12 and s13 for each unit of area in `m_prime` and `theta_prime`."""
        return _quantity_of(self, "square_jacobian")

    def zemach(self, spin: int) -> Quantity:
        """(-2 p q)**L P_L(cos theta) L! / (2 L - 1)!!, for a spinless parent and daughters."""
        core = self._core.zemach(small_integer(spin, "the spin"))
        return Quantity._made(core, DalitzPair.zemach, self, spin)

    def spin_factor(self, spin: int, mass: QuantityLike) -> Quantity:
        """All of a resonance's amplitude but its line shape.

        It is `zemach` times the barrier factors of q and p, which are scaled to 1 at the mass.
        """
        core = self._core.spin_factor(small_integer(spin, "the spin"), core_of(mass))
        return Quantity._made(core, DalitzPair.spin_factor, self, spin, mass)

    def channel(self, spin: int) -> TwoBody:
        """The pair as the channel of a line shape."""
        core = self._core.channel(small_integer(spin, "the spin"))
        return TwoBody._made(core, DalitzPair.channel, self, spin)

    def breit_wigner(self, spin: int, mass: QuantityLike, width: QuantityLike) -> ComplexQuantity:
        """`spin_factor` times `breit_wigner_amplitude`, with a running width."""
        given = small_integer(spin, "the spin"), core_of(mass), core_of(width)
        core = self._core.breit_wigner(*given)
        return ComplexQuantity._made(core, DalitzPair.breit_wigner, self, spin, mass, width)

    def gounaris_sakurai(self, mass: QuantityLike, width: QuantityLike) -> ComplexQuantity:
        """`spin_factor` times `gounaris_sakurai_amplitude`."""
        core = self._core.gounaris_sakurai(core_of(mass), core_of(width))
        return ComplexQuantity._made(core, DalitzPair.gounaris_sakurai, self, mass, width)
