"""A density for each state of a category."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping

from .. import _core
from .._convert import require, require_each
from .._errors import ModelError
from ._complex_quantities import ComplexParameter
from ._density import Density
from ._quantities import Category, Parameter, Quantity, parameters_from
from ._shapes import _make


def _parameter_of(model: Density, name: str) -> Parameter:
    return next(each for each in model.parameters if each.name == name)


def simultaneous(
    model: Density | Mapping[str | float, Density] | Iterable[Density],
    category: Category,
    split: Quantity | ComplexParameter | Iterable[Quantity | ComplexParameter] = (),
) -> Density:
    """A density for each state of `category`, to fit the events of all states at once.

    Give one for each label or value, or a single `model`. Each state then gets a copy of that, with
    a new parameter in place of each of `split`, which has a name such as "mean_2018".

    If the densities are extended, each predicts the number of events in its state. If none is,
    `category` is a condition.
    """
    states = require(category, Category, "the category").states
    parts: list[Quantity] = []
    for each in [split] if isinstance(split, Quantity | ComplexParameter) else split:
        parts += each.parameters if isinstance(each, ComplexParameter) else [each]
    listed = require_each(parts, Quantity, "`split`")
    if isinstance(model, Density):
        core = _core.simultaneous(model._core, category._core, [each._core for each in listed])
        density = Density._made(core, simultaneous, model, category, listed)
        getter = functools.partial(_parameter_of, density)
        density._own_parameters.extend(parameters_from(core.parameters(), getter))
        return density
    if listed:
        raise TypeError("simultaneous: `split` goes with a single density")
    if isinstance(model, Mapping):
        keys = [label if label in model else value for label, value in states.items()]
        if set(keys) != set(model):
            raise ModelError(
                f"simultaneous: {category.name!r} has the states {states}, but there are densities "
                f"for {list(model)}; give one each"
            )
        model = [model[key] for key in keys]
    return _make("simultaneous", require_each(model, Density, "the densities"), category)


def model_of_state(model: Density, label: str) -> Density:
    """The density that a result of `simultaneous` has for the state of that label."""
    core = _core.model_of_state(require(model, Density, "the model")._core, str(label))
    return Density._made(core, model_of_state, model, label)
