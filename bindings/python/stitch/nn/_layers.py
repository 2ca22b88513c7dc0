"""Layers of one input and one output.

The first axis is the batch, and the last holds the features, whose number must be static. Weights
have the floating type of the input.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._convert import axis_of, dtype_name, integer
from .._convolution import Padding, Setting, _listed, conv_settings, pool_settings
from ._initializers import Initializer, for_extension
from ._layer import Layer, made
from ._settings import number

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


def Dense(units: int, *, bias: bool = True, initializer: Initializer | None = None) -> Layer:
    """[..., features] -> [..., units], with "weights", by default Glorot's, and "bias"."""
    return made("Dense", integer(units, "units"), bool(bias), for_extension(initializer))


def Embedding(
    vocabulary: int,
    width: int,
    *,
    dtype: DTypeLike = "float32",
    initializer: Initializer | None = None,
) -> Layer:
    """int64 [...] -> [..., width]: rows of "weights", of which a step updates only those used."""
    sizes = integer(vocabulary, "the vocabulary"), integer(width, "the width")
    return made("Embedding", *sizes, dtype_name(dtype), for_extension(initializer))


def Conv(
    filters: int,
    window: Setting,
    *,
    strides: Setting = 1,
    padding: Padding = "valid",
    dilations: Setting = 1,
    bias: bool = True,
    initializer: Initializer | None = None,
) -> Layer:
    """`stitch.conv` with "weights" [window..., channels, filters], by default He's, and "bias"."""
    sizes = integer(filters, "filters"), _listed(window, "a window")
    settings = conv_settings(strides, padding, dilations)
    return made("Conv", *sizes, *settings, bool(bias), for_extension(initializer))


def MaxPool(
    window: Setting = 2, *, strides: Setting | None = None, padding: Padding = "valid"
) -> Layer:
    """As `stitch.max_pool`."""
    return made("MaxPool", *pool_settings(window, strides, padding))


def AveragePool(
    window: Setting = 2, *, strides: Setting | None = None, padding: Padding = "valid"
) -> Layer:
    """As `stitch.average_pool`."""
    return made("AveragePool", *pool_settings(window, strides, padding))


def Flatten() -> Layer:
    """[batch, ...] -> [batch, all the rest]."""
    return made("Flatten")


def BatchNorm(*, momentum: float = 0.9, epsilon: float = 1e-5) -> Layer:
    """Standardises each feature over all other axes, then applies "scale" and "bias".

    Training uses the batch's moments, and evaluation the state "mean" and "variance", of which a
    training step keeps the fraction `momentum`.
    """
    return made("BatchNorm", number(momentum, "momentum"), number(epsilon, "epsilon"))


def LayerNorm(*, epsilon: float = 1e-6) -> Layer:
    """Standardises along the last axis, then applies "scale" and "bias"."""
    return made("LayerNorm", number(epsilon, "epsilon"))


def Dropout(rate: float) -> Layer:
    """In training, zeroes elements with probability `rate`, and divides the rest by 1 - rate."""
    return made("Dropout", number(rate, "the rate"))


def Lstm(units: int) -> Layer:
    """[batch, length, features] -> [batch, length, units], from a state of zeros.

    "input_weights", "recurrent_weights" and "bias" hold the input, forget, cell and output gates
    side by side. The forget gate has 1 added to it.
    """
    return made("Lstm", integer(units, "units"))


def Relu() -> Layer:
    """max(x, 0)."""
    return made("Relu")


def LeakyRelu(slope: float = 0.01) -> Layer:
    """x, or slope * x below 0."""
    return made("LeakyRelu", number(slope, "the slope"))


def Elu() -> Layer:
    """x, or exp(x) - 1 below 0."""
    return made("Elu")


def Gelu() -> Layer:
    """x times the normal distribution function of x."""
    return made("Gelu")


def Silu() -> Layer:
    """x times the sigmoid of x."""
    return made("Silu")


def Sigmoid() -> Layer:
    """1 / (1 + exp(-x))."""
    return made("Sigmoid")


def Tanh() -> Layer:
    """tanh(x)."""
    return made("Tanh")


def Softplus() -> Layer:
    """log(1 + exp(x))."""
    return made("Softplus")


def Softmax(axis: int = -1) -> Layer:
    """Logits -> probabilities along `axis`."""
    return made("Softmax", axis_of(axis))


def LogSoftmax(axis: int = -1) -> Layer:
    """Logits -> log probabilities along `axis`."""
    return made("LogSoftmax", axis_of(axis))
