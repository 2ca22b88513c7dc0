"""Data files, HS3 files and pyhf workspaces."""

from __future__ import annotations

import functools
import os
import pickle
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict, Unpack

from .. import _core
from .._convert import Path, path_of, require, require_each
from .._errors import ModelError
from ._blinding import Blinding
from ._data import Dataset, Histogram, RowCounts
from ._density import Density
from ._fit_range import FitRange, FitRangeLike, as_fit_range
from ._handle import html_table
from ._losses import Loss, ModelChannel
from ._quantities import Observable, Parameter, observables_from, parameters_from


class DataOptions(TypedDict, total=False):
    """The keyword options for reading a CSV or .npy file.

    weight: the column of event weights, or a formula of columns.
    selection: a formula of columns, such as "pt1 > 20 && abs(eta1) < 2.1", that rows must pass.
    columns: for an observable whose column has another name, that column or a formula.
    separator, decimal_mark: one character each; by default they are found.
    names: names for all columns of a file that has none.
    drop_missing: drops rows with an empty, NaN or infinite value, instead of raising FileError.
    """

    weight: str
    selection: str
    columns: Mapping[str, str]
    separator: str
    decimal_mark: str
    names: Sequence[str]
    drop_missing: bool


def _core_options(options: DataOptions) -> Any:
    if unknown := options.keys() - DataOptions.__annotations__.keys():
        known = ", ".join(DataOptions.__annotations__)
        raise TypeError(f"there is no option {min(unknown)!r}; those for data are {known}")
    marks = options.get("separator", ""), options.get("decimal_mark", "")
    if not all(isinstance(mark, str) and len(mark.encode()) <= 1 for mark in marks):
        raise ValueError(f"separator and decimal_mark must be one ASCII character each: {marks}")
    return _core.data_options(
        require(options.get("weight", ""), str, "weight"),
        require(options.get("selection", ""), str, "selection"),
        dict(options.get("columns", {})),
        *marks,
        require_each(options.get("names", ()), str, "the names"),
        bool(options.get("drop_missing")),
    )


def read_dataset(
    path: Path, observables: Observable | Iterable[Observable], **options: Unpack[DataOptions]
) -> Dataset:
    """Reads an event per row of a CSV or .npy file, and drops those outside the ranges.

    The dataset's `rows` says what became of the rows.
    """
    given = [observables] if isinstance(observables, Observable) else observables
    cores = [x._core for x in require_each(given, Observable, "the observables")]
    core, rows = _core.read_dataset(path_of(path), cores, _core_options(options))
    dataset = Dataset._of(core)
    dataset.rows = RowCounts(*rows)
    return dataset


class _Source:
    """A file that a model was read from. A pickle holds its content."""

    def __init__(self, path: Path) -> None:
        self.path = os.fsencode(path)
        self._place = os.path.abspath(self.path)
        self._stamp = self._present_stamp()
        self.content: bytes | None = None

    def _present_stamp(self) -> tuple[int, int] | None:
        try:
            status = os.stat(self._place)
        except OSError:
            return None
        return status.st_size, status.st_mtime_ns

    def __getstate__(self) -> dict[str, Any]:
        if self.content is not None:
            return {"content": self.content}
        if self._present_stamp() != self._stamp or not os.path.isfile(self._place):
            raise pickle.PicklingError(
                f"{os.fsdecode(self.path)} has changed or gone since its model was read"
            )
        with open(self._place, "rb") as file:
            return {"content": file.read()}


class Model:
    """What a model file holds, with its parameters at the file's start values.

    Attributes:
        loss: what `minimize` and the tests take.
        parameter_of_interest: the first that the file names, if any.
        channels: all but HistFactory's, which `channel_yields` gives.
        has_data: False if neither the file nor the call gave data.
        rows: what became of the rows of a data file; None with a fit range.
        format, measurement: what was read.
        notes: sentences that you should see, such as a choice that was made for you.
    """

    def __init__(
        self,
        file: _Source,
        data: _Source | None,
        patches: list[_Source],
        choices: dict[str, Any],
        options: DataOptions,
    ) -> None:
        """Models come from `read_model`."""
        self._arguments = file, data, patches, choices, options
        paths = [patch.path for patch in patches], file.path, data.path if data else b""
        blind = {name: each._core() for name, each in choices.get("blind", {}).items()}
        chosen = choices | {"range": as_fit_range(choices.get("range"))._core, "blind": blind}
        core, signal, channels, *fields = _core.read_model(*paths, _core_options(options), chosen)
        self._parameters = parameters_from(core.parameters(), self.parameter)
        self._by_name = {parameter.name: parameter for parameter in self._parameters}
        self._observables: list[Observable] = []
        self.channels: list[ModelChannel] = []
        for (name, density, events, histogram), ends in zip(channels, fields[6], strict=True):
            for x in density.observables() + density.conditions():
                getter = functools.partial(self._observable, len(self._observables))
                self._observables += observables_from([x], getter)
            part = Density._made(density, _density_of, self, len(self.channels))
            content = Histogram._of(histogram) if events is None else Dataset._of(events)
            self.channels.append(ModelChannel(name, part, content, FitRange._of(ends)))
        self.loss: Loss = Loss._made(core, getattr, self, "loss")
        self.loss._channels = tuple(self.channels)
        self.parameter_of_interest: Parameter | None = signal and parameters_from([signal])[0]
        self.has_data: bool = fields[0]
        self.rows: RowCounts | None = fields[1] and RowCounts(*fields[1])
        self.format: str = fields[2]
        self.measurement: str = fields[3]
        self.notes: list[str] = fields[4]
        self._description: str = fields[5]

    def parameter(self, name: str) -> Parameter:
        """The parameter of that name. Raises ModelError if there is none."""
        if name in self._by_name:
            return self._by_name[name]
        raise ModelError(f"the model has no parameter {name!r}; see `loss.parameters`")

    def _observable(self, place: int, _name: str) -> Observable:
        return self._observables[place]

    def __repr__(self) -> str:
        return self._description.rstrip("\n")

    def _repr_html_(self) -> str:
        return (
            html_table(f"{self.format} {self.measurement}", (), (), self.notes)
            + self.loss._repr_html_()
        )

    def __reduce__(self) -> tuple[Any, ...]:
        densities = [channel.density for channel in self.channels]
        return (
            _read_again,
            self._arguments,
            (self._parameters, self._observables, densities, self.loss),
        )

    def __setstate__(self, handles: Any) -> None:
        """Unpickling the handles has given each its state."""


def _density_of(model: Model, channel: int) -> Density:
    return model.channels[channel].density


def _read_again(file: _Source, data: _Source | None, patches: list[_Source], *rest: Any) -> Model:
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        for number, source in enumerate([file, *patches, *([data] if data else [])]):
            source.path = os.fsencode(os.path.join(folder, str(number)))
            with open(source.path, "wb") as copy:
                copy.write(source.content or b"")
        return Model(file, data, patches, *rest)


def read_model(
    path: Path,
    *,
    data: Path | None = None,
    patches: Iterable[Path] = (),
    patch_name: str = "",
    measurement: str = "",
    dialect: Literal["auto", "standard", "roofit"] = "auto",
    conditional: str | Iterable[str] = (),
    as_written: bool = False,
    fit_range: FitRangeLike = None,
    blind: Mapping[str, Blinding] | None = None,
    **options: Unpack[DataOptions],
) -> Model:
    """Reads an HS3 file or a pyhf workspace, told apart by content. Raises FileError.

    `data` is a table that replaces the file's data. `patches` are JSON patches or pyhf patch sets,
    from which `patch_name` picks. `measurement` names a measurement, analysis or likelihood.

    RooFit's export loses parts of some models, and a file that shows this is refused. `conditional`
    names the distributions that were conditional, or the observables that were their conditions.
    `as_written` takes the file as it stands.

    A `fit_range` applies to each channel that depends on one of its names. Each parameter that
    `blind` names gives way to NAME_blinded, which has no limits; see `BlindParameter`.
    """
    names = [conditional] if isinstance(conditional, str) else conditional
    listed = [patches] if isinstance(patches, str | bytes | os.PathLike) else patches
    choices = {
        "patch_name": require(patch_name, str, "patch_name"),
        "measurement": require(measurement, str, "measurement"),
        "dialect": dialect,
        "conditional": require_each(names, str, "conditional"),
        "as_written": require(as_written, bool, "as_written"),
        "range": as_fit_range(fit_range),
        "blind": {
            require(name, str, "a name to blind"): require(each, Blinding, "a blinding")
            for name, each in (blind or {}).items()
        },
    }
    table = None if data is None else _Source(data)
    return Model(_Source(path), table, [_Source(patch) for patch in listed], choices, options)


def write_hs3(path: Path, loss: Loss, *, parameter_of_interest: Parameter | None = None) -> None:
    """Writes `loss` with its data and its parameters' values, in a form that RooFit reads too.

    Raises ModelError if a part has no such form, as a Python function has none; use `formula`.
    """
    signal = parameter_of_interest and require(parameter_of_interest, Parameter, "the parameter")
    _core.write_hs3(path_of(path), require(loss, Loss, "the loss")._core, signal and signal._core)
