"""Fit ranges, blinded parameters and Feldman-Cousins intervals."""

from ._fit_range import FitRange, fraction_in

__all__ = ["FitRange", "fraction_in"]
