"""Likelihood fits: densities, losses, minimisers, errors, toys, limits, files and plots.

    x = Observable("x", -5, 5)
    model = gaussian(x, Parameter("mean", 0), Parameter("width", 1, 0.1, 5))
    print(minimize(unbinned_nll(model, {"x": events})))

Parameters, observables, densities and losses are handles: models see each change to them. Change
none while another thread uses it.
"""

# isort: skip_file
# fmt: off
from .. import _families
from .._errors import DataError, FormulaError, ModelError
from .._families import *  # noqa: F403
from . import _amplitudes, _decays, _intervals
from ._amplitudes import *  # noqa: F403
from ._decays import *  # noqa: F403
from ._intervals import *  # noqa: F403
from ._categories import model_of_state, simultaneous
from ._custom import custom, integral_of
from ._data import Axis, Dataset, Histogram, RowCounts
from ._density import Density
from ._files import DataOptions, Model, read_dataset, read_model, write_hs3
from ._histfactory import (
    ChannelYields, HistFactory, HistFactoryChannel, HistFactorySample, channel_yields,
)
from ._inference import (
    Contour, Estimate, FitOptions, GoodnessOfFit, Scan, contour, goodness_of_fit, minimize,
    profile_interval, propagate, propagate_covariance, scan, sweights,
)
from ._limits import (
    ClsResult, HypothesisOptions, Significance, UpperLimit, cls, significance, upper_limit,
)
from ._losses import (
    ModelChannel, Loss, asimov, binned_nll, constraint, correlated_constraint, custom_loss,
    gaussian_constraint, least_squares, log_normal_constraint, poisson_constraint, unbinned_nll,
)
from ._parameter_array import ParameterArray
from ._plots import (
    plot_asymmetry, plot_contour, plot_fit, plot_limit, plot_map, plot_pulls, plot_scan,
)
from ._quantities import Category, Observable, Parameter, Quantity, array_of, derived, formula
from ._results import FitResult, FittedArray, FittedParameter, Interval
from ._shapes import (
    convolution, double_crystal_ball, extended, extended_mixture, histogram_template, joint,
    kernel_estimate, mixture, product,
)
from ._toys import Pulls, ToyStudy, run_toys

__all__ = [
    "Axis", "Category", "ChannelYields", "ClsResult", "Contour", "DataError", "DataOptions",
    "Dataset", "Density", "Estimate", "FitOptions", "FitResult", "FittedArray", "FittedParameter",
    "FormulaError", "GoodnessOfFit", "HistFactory", "HistFactoryChannel", "HistFactorySample",
    "Histogram", "HypothesisOptions", "Interval", "Loss", "Model", "ModelChannel", "ModelError",
    "Observable", "Parameter", "ParameterArray", "Pulls", "Quantity", "RowCounts", "Scan",
    "Significance", "ToyStudy", "UpperLimit", "array_of", "asimov", "binned_nll", "channel_yields",
    "cls", "constraint", "contour", "convolution", "correlated_constraint", "custom", "custom_loss",
    "derived", "double_crystal_ball", "extended", "extended_mixture", "formula",
    "gaussian_constraint", "goodness_of_fit", "histogram_template", "integral_of", "joint",
    "kernel_estimate", "least_squares", "log_normal_constraint", "minimize", "mixture",
    "model_of_state", "plot_asymmetry", "plot_contour", "plot_fit", "plot_limit", "plot_map",
    "plot_pulls", "plot_scan", "poisson_constraint", "product", "profile_interval", "propagate",
    "propagate_covariance", "read_dataset", "read_model", "run_toys", "scan", "significance",
    "simultaneous", "sweights", "unbinned_nll", "upper_limit", "write_hs3",
]
__all__ += _amplitudes.__all__
__all__ += _decays.__all__
__all__ += _families.__all__
__all__ += _intervals.__all__
