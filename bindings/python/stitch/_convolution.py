"""Ops on images of shape [batch, positions..., channels], with one or two axes of positions.

A setting is one number for all such axes, or one for each. With the padding "valid", windows lie
wholly inside the image; with "same", there are ceil(size / stride) of them.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Literal, TypeAlias

from ._convert import integer
from ._graph import Operand, Value, apply

Setting: TypeAlias = int | Sequence[int]
Padding: TypeAlias = Literal["valid", "same"]


def _listed(setting: Setting | None, what: str) -> list[int]:
    if setting is None:
        return []
    return [
        integer(each, what) for each in (setting if isinstance(setting, Iterable) else [setting])
    ]


def _is_same(padding: Padding) -> bool:
    if padding not in ("valid", "same"):
        raise ValueError(f"padding cannot be {padding!r}; give 'valid' or 'same'")
    return padding == "same"


def conv_settings(strides: Setting, padding: Padding, dilations: Setting) -> tuple[object, ...]:
    return _listed(strides, "a stride"), _is_same(padding), _listed(dilations, "a dilation")


def pool_settings(window: Setting, strides: Setting | None, padding: Padding) -> tuple[object, ...]:
    return _listed(window, "a window"), _listed(strides, "a stride"), _is_same(padding)


def conv(
    images: Operand,
    filters: Operand,
    *,
    strides: Setting = 1,
    padding: Padding = "valid",
    dilations: Setting = 1,
) -> Value:
    """Slides `filters`, of shape [window..., channels, outputs], over `images`, unflipped."""
    return apply("conv", (images, filters), *conv_settings(strides, padding, dilations))


def max_pool(
    images: Operand,
    window: Setting = 2,
    *,
    strides: Setting | None = None,
    padding: Padding = "valid",
) -> Value:
    """The largest element of each window, per channel. The strides default to the window."""
    return apply("max_pool", (images,), *pool_settings(window, strides, padding))


def average_pool(
    images: Operand,
    window: Setting = 2,
    *,
    strides: Setting | None = None,
    padding: Padding = "valid",
) -> Value:
    """The mean of each window, per channel, in which padding does not count."""
    return apply("average_pool", (images,), *pool_settings(window, strides, padding))
