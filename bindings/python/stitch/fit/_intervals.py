"""Fit ranges, blinded parameters and Feldman-Cousins intervals."""

from ._blinding import Blinding, BlindParameter, show_blinded, unblind
from ._feldman_cousins import ConfidenceCurve, FeldmanCousinsInterval, feldman_cousins
from ._fit_range import FitRange, fraction_in

__all__ = [
    "BlindParameter",
    "Blinding",
    "ConfidenceCurve",
    "FeldmanCousinsInterval",
    "FitRange",
    "feldman_cousins",
    "fraction_in",
    "show_blinded",
    "unblind",
]
