"""Amplitude analyses."""

from ._coherent_sum import CoherentSum, FitFractions
from ._complex_quantities import ComplexParameter, ComplexQuantity, values_at
from ._dalitz import Dalitz, DalitzPair
from ._line_shapes import (
    KMatrix,
    TwoBody,
    barrier_factor,
    breakup_momentum,
    breit_wigner_amplitude,
    flatte_amplitude,
    gounaris_sakurai_amplitude,
    legendre,
    phase_space_factor,
    wigner_d,
    wigner_rotation,
)

__all__ = [
    "CoherentSum",
    "ComplexParameter",
    "ComplexQuantity",
    "Dalitz",
    "DalitzPair",
    "FitFractions",
    "KMatrix",
    "TwoBody",
    "barrier_factor",
    "breakup_momentum",
    "breit_wigner_amplitude",
    "flatte_amplitude",
    "gounaris_sakurai_amplitude",
    "legendre",
    "phase_space_factor",
    "values_at",
    "wigner_d",
    "wigner_rotation",
]
