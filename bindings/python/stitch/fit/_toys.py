"""Toy studies."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias, Unpack

import numpy as np

from .. import _core
from .._convert import Array, Floats, Path, path_of, require
from ._handle import html_table
from ._inference import FitOptions
from ._losses import Loss
from ._quantities import Parameter
from ._results import Stored, name_of

Progress: TypeAlias = Callable[[int, int], object]


@dataclass(frozen=True, eq=False)
class Pulls:
    """(fitted - generating value) / error, of the toys that converged with a finite error."""

    values: Floats
    mean: float
    mean_error: float
    width: float
    width_error: float


class ToyStudy(Stored):
    """The fits of many toys, failed ones too. Each array has an entry per toy, by rising number.

    Attributes:
        seed: that of the study.
        truth: the generating value of each free parameter.
        fingerprint: what else jobs must share to be added: the model, limits, options and so on.
        numbers, status, converged, nll, events: as in FitResult.
        initial_nll: each toy's loss at the generating values.
        values, errors: an array for each free parameter, by name.
    """

    _kind = _core.ToyStudy

    def __init__(self, core: Any) -> None:
        """Studies come from `run_toys`, `load` and `from_json`."""
        super().__init__(core)
        seed, names, truth, fingerprint, numbers, status, rows = core.fields()
        self.seed: int = seed
        self.truth: dict[str, float] = dict(zip(names, truth.tolist(), strict=True))
        self.fingerprint: dict[str, str] = fingerprint
        self.numbers: Array = np.array(numbers, dtype=np.int64)
        self.status: list[str] = status
        self.converged: Array = np.array([each == "converged" for each in status], dtype=bool)
        columns = np.array(rows).reshape(len(numbers), 3 + 2 * len(names)).T
        self.nll: Floats = columns[0]
        self.initial_nll: Floats = columns[1]
        self.events: Floats = columns[2]
        values, errors = np.split(columns[3:], 2)
        self.values: dict[str, Floats] = dict(zip(names, values, strict=True))
        self.errors: dict[str, Floats] = dict(zip(names, errors, strict=True))

    def pulls(self, parameter: Parameter | str) -> Pulls:
        """The pulls of one free parameter."""
        return Pulls(*self._core.pulls(name_of(parameter)))

    def __add__(self, other: ToyStudy) -> ToyStudy:
        """Joins two jobs of one study. Raises ModelError if they differ, or share a toy."""
        if not isinstance(other, ToyStudy):
            return NotImplemented
        return ToyStudy(self._core.merged(other._core))

    def __radd__(self, other: int) -> ToyStudy:
        """Lets the built-in `sum` start from 0."""
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __len__(self) -> int:
        return len(self.numbers)

    def _repr_html_(self) -> str:
        rows = []
        for name, truth in self.truth.items():
            p = self.pulls(name)
            mean, width = (
                f"{p.mean:.3f} ± {p.mean_error:.3f}",
                f"{p.width:.3f} ± {p.width_error:.3f}",
            )
            rows.append((name, truth, mean, width))
        caption = f"{len(self)} toys, of which {self.converged.sum()} converged"
        return html_table(caption, ("parameter", "truth", "pull mean", "pull width"), rows)


def goes_on(progress: Progress | None) -> Callable[[int, int], bool] | None:
    """Only False stops the toys, so a callback need return nothing."""
    if progress is None:
        return None

    def call(done: int, total: int) -> bool:
        answer = progress(done, total)
        return bool(answer) if isinstance(answer, bool | np.bool_) else True

    return call


def run_toys(
    loss: Loss,
    count: int = 1000,
    *,
    seed: int = 0,
    first: int = 0,
    progress: Progress | None = None,
    save: Path | None = None,
    **options: Unpack[FitOptions],
) -> ToyStudy:
    """Simulates and fits toys at the parameters' current values, in parallel. It changes nothing.

    A toy depends on its seed and its number alone, so jobs with different `first` add up with +.
    `progress(done, total)` is called after each toy, on any thread; returning False ends the study.

    The file `save` gets the finished toys every few seconds, and the same call resumes from it.
    FileError is raised if it holds anything but a part of this study. After Ctrl-C, the `study`
    attribute of the KeyboardInterrupt has the finished toys.
    """
    core = require(loss, Loss, "the loss")._core
    given = dict(options, count=count, seed=seed, first=first)
    path = b"" if save is None else path_of(save)
    kept: list[Any] = []
    try:
        _core.run_toys(core, goes_on(progress), path, kept, given)
        return ToyStudy(kept[0])
    except KeyboardInterrupt as interrupt:
        if kept:
            study = vars(interrupt)["study"] = ToyStudy(kept[0])
            interrupt.add_note(
                f"The {len(study)} finished toys are this exception's `study`; "
                "at a prompt, that is sys.last_value.study."
            )
        raise
