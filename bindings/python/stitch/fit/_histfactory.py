"""Binned likelihoods with pyhf's conventions."""

from __future__ import annotations

import pickle
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias

from .. import _core
from .._convert import Floats, require, to_vector
from ._data import Histogram
from ._handle import Handle
from ._losses import Loss
from ._quantities import Parameter, Quantity, QuantityLike, as_quantity, core_of, parameters_from

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Interpolation: TypeAlias = Literal[
    "linear",
    "exponential",
    "quadratic",
    "smooth_linear",
    "smooth_exponential",
    "smooth_linear_factor",
]


class _Step:
    """One call that built a model. Unpickling makes it again, before the next is read."""

    def __init__(self, *call: Any) -> None:
        self._call = call

    def __reduce__(self) -> tuple[Any, ...]:
        return HistFactory._perform, self._call


class HistFactory(Handle):
    """Builds a binned likelihood from channels that are stacks of samples:

        model = HistFactory()
        region = model.channel("region", [51, 48])
        region.sample("signal", [12, 11]).normfactor("mu")
        region.sample("background", [50, 52]).shapesys("stat", [3, 7])
        loss = model.loss()

    Modifiers of one name share their parameter, or their parameters "name[0]", "name[1]" and so on.
    """

    def __init__(self) -> None:
        self._core, self._recipe = _core.HistFactory(), (HistFactory, ())
        self._steps: list[_Step] = []
        self._targets: list[Any] = [self._core]
        self._handed_out: dict[str, Parameter] = {}

    def _perform(self, target: int, method: str, *arguments: Any) -> int:
        """Calls a method of the model, a channel or a sample. Gives the number of its result."""
        cores = (each._core if isinstance(each, Quantity) else each for each in arguments)
        self._targets.append(getattr(self._targets[target], method)(*cores))
        self._steps.append(_Step(self, target, method, *arguments))
        return len(self._targets) - 1

    def _kept(self, cores: list[Any]) -> list[Parameter]:
        parameters = parameters_from(cores, self.parameter)
        self._handed_out.update((parameter.name, parameter) for parameter in parameters)
        return parameters

    def channel(self, name: str, observed: ArrayLike) -> HistFactoryChannel:
        """Adds a channel with one observed count per bin."""
        return HistFactoryChannel(self, self._perform(0, "channel", _name(name), _bins(observed)))

    def parameter(self, name: str) -> Parameter:
        """The parameter that this model's losses use, to move, limit or fix."""
        return self._kept([self._core.parameter(_name(name))])[0]

    def loss(self) -> Loss:
        """The negative log-likelihood of the model as it is now, with all its constraints."""
        core = self._core.loss()
        self._kept(core.parameters())
        return _Snapshot._made(core, _loss_after, self, len(self._steps))

    def __getstate__(self) -> Any:
        return self._steps, list(self._handed_out.values())

    def __setstate__(self, state: Any) -> None:
        """Unpickling the steps and the parameters has done all."""


def _loss_after(model: HistFactory, _steps: int) -> Loss:
    return model.loss()


class _Snapshot(Loss):
    def __reduce__(self) -> tuple[Any, ...]:
        model, steps = self._recipe[1]
        if steps != len(model._steps):
            raise pickle.PicklingError("the HistFactory has grown since loss(); call that again")
        return super().__reduce__()


def _name(name: str) -> str:
    return require(name, str, "the name")


def _bins(values: ArrayLike) -> Floats:
    return to_vector(values, "the bins").copy()


class _Part:
    def __init__(self, model: HistFactory, number: int) -> None:
        self._model = model
        self._number = number


class HistFactoryChannel(_Part):
    """What `HistFactory.channel` gives."""

    def sample(self, name: str, yields: ArrayLike) -> HistFactorySample:
        """Adds a sample with one nominal yield per bin."""
        number = self._model._perform(self._number, "sample", _name(name), _bins(yields))
        return HistFactorySample(self._model, number)


class HistFactorySample(_Part):
    """What `HistFactoryChannel.sample` gives. Each modifier returns the sample."""

    def _modified(self, method: str, *arguments: Any) -> Self:
        self._model._perform(self._number, method, *arguments)
        return self

    def normfactor(self, name: str) -> Self:
        """A free factor, which starts at 1 and is not negative."""
        return self._modified("normfactor", _name(name))

    def scaled_by(self, factor: Quantity | ArrayLike) -> Self:
        """Any function of parameters as a factor, or a vector of them with one for each bin."""
        factor = as_quantity(factor)
        if not isinstance(factor, Quantity):
            factor = _number(factor)
        return self._modified("scaled_by", factor)

    def lumi(self, error: float, *, name: str = "lumi") -> Self:
        """A factor that is measured as 1 +- `error`."""
        return self._modified("lumi", float(error), _name(name))

    def normsys(
        self,
        name: str,
        low: float,
        high: float,
        *,
        interpolation: Interpolation = "smooth_exponential",
    ) -> Self:
        """A factor that is `low` and `high` where a unit Gaussian parameter is -1 and 1."""
        how = {"interpolation": interpolation}
        return self._modified("normsys", _name(name), float(low), float(high), how)

    def histosys(
        self,
        name: str,
        low: ArrayLike,
        high: ArrayLike,
        *,
        interpolation: Interpolation = "smooth_linear",
    ) -> Self:
        """The sample's yields where a unit Gaussian parameter is -1 and 1."""
        how = {"interpolation": interpolation}
        return self._modified("histosys", _name(name), _bins(low), _bins(high), how)

    def shapefactor(self, name: str) -> Self:
        """A free factor for each bin."""
        return self._modified("shapefactor", _name(name))

    def shapesys(self, name: str, errors: ArrayLike) -> Self:
        """A factor for each bin, with a Poisson constraint from the yield's absolute error."""
        return self._modified("shapesys", _name(name), _bins(errors))

    def staterror(self, name: str, errors: ArrayLike) -> Self:
        """A factor for each bin, with a Gaussian constraint from all samples that share it."""
        return self._modified("staterror", _name(name), _bins(errors))


def _number(value: QuantityLike) -> Quantity:
    return Quantity._made(core_of(value), _number, value)


@dataclass(frozen=True, eq=False)
class ChannelYields:
    """One channel of a HistFactory model: its counts, and each sample's expected yields."""

    name: str
    observed: Histogram
    samples: dict[str, Floats]


def channel_yields(loss: Loss) -> list[ChannelYields]:
    """The HistFactory channels in `loss`, if any, at the parameters' current values."""
    channels = _core.channel_yields(require(loss, Loss, "the loss")._core)
    return [ChannelYields(name, Histogram._of(core), dict(pairs)) for name, core, pairs in channels]
