"""The trainer."""

from __future__ import annotations

import contextlib
import difflib
import inspect
import pathlib
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, NamedTuple, TypeAlias, Unpack

import numpy as np

from .. import _core
from .._convert import Array, Path, integer, path_of, require_each, to_array
from .._session import SessionOptions
from ._history import History
from ._layer import Layer, layer_of
from ._measures import Measure, measure_of, metrics_of
from ._optimizers import optimizer_options
from ._settings import function_of, seed_of


class Examples(NamedTuple):
    """Arrays whose first axis counts the same examples. A plain tuple of them does as well.

    `inputs` and `targets` are each an array, or a tuple of several. The model computes in the types
    of its inputs. `weights` are [examples], or [examples, length] to mask tokens.
    """

    inputs: Any
    targets: Any = ()
    weights: Any = None


ExamplesLike: TypeAlias = tuple[Any, ...]


@dataclass(frozen=True)
class StartFrom:
    """Initial weights and state from a checkpoint, a stored graph, or the folder of another run.

    `parts` are paths of layers or variables in the new model, such as "Mlp/Dense_1", or a dict from
    those to their paths in the file. With none, it is the whole model.
    """

    file: Path
    parts: Iterable[str] | Mapping[str, str] = ()


@dataclass(frozen=True)
class TrainProgress:
    """The steps taken, the last batch's loss, and whether that step has added to the history."""

    step: int
    loss: float
    was_evaluated: bool
    history: History = field(repr=False)


@dataclass(frozen=True, eq=False)
class TrainResult:
    """What `train` has done.

    Attributes:
        first_step, steps: the steps taken before this run, and by its end.
        history: of all runs in the folder.
        values: the weights and state by path, as `Frozen` takes them.
        model_file: the model in evaluation mode, for `StoredModel` or `stitch.load_graph`.
        taken: the paths of the variables that this run took from `start_from`.
        notes: what a user should know, such as a setting that has changed.
    """

    first_step: int
    steps: int
    history: History = field(repr=False)
    values: dict[str, Array] = field(repr=False)
    model_file: pathlib.Path
    taken: list[str]
    notes: list[str]


def _arrays(given: object, what: str) -> list[Array]:
    if given is None:
        return []
    return [to_array(each, None, what) for each in (given if isinstance(given, tuple) else [given])]


def _examples(given: object, what: str) -> tuple[Any, ...]:
    if not isinstance(given, tuple) or not 1 <= len(given) <= 3:
        raise TypeError(f"{what} must be a tuple (inputs, targets) or (inputs, targets, weights)")
    inputs, targets, weights = Examples(*given)
    return (
        _arrays(inputs, f"an input of {what}"),
        _arrays(targets, f"a target of {what}"),
        None if weights is None else to_array(weights, None, f"the weights of {what}"),
    )


def _batches(function: Callable[..., ExamplesLike]) -> Callable[[int, int], tuple[Any, ...]]:
    takes_seed = False
    with contextlib.suppress(ValueError):  # A built-in function may have no signature.
        try:
            inspect.signature(function).bind(0)
        except TypeError:
            takes_seed = True
    return lambda step, seed: _examples(
        function(step, seed) if takes_seed else function(step), "a batch"
    )


def _start(given: Path | StartFrom | None) -> dict[str, Any]:
    if given is None:
        return {"start_file": None}
    start = given if isinstance(given, StartFrom) else StartFrom(given)
    parts = start.parts
    paths = require_each([parts] if isinstance(parts, str) else parts, str, "the parts")
    sources = parts.values() if isinstance(parts, Mapping) else [""] * len(paths)
    pairs = zip(paths, require_each(sources, str, "the parts"), strict=True)
    return {"start_file": path_of(start.file), "start_parts": list(pairs)}


class _Stop:
    """Ends a run after its current step, and holds an exception back until that step is saved."""

    def __init__(self) -> None:
        self.flag = np.zeros(1, bool)
        self._error: BaseException | None = None

    def _hold(self, error: BaseException) -> None:
        if self._error is not None:
            raise error
        self.flag[0], self._error = True, error

    def reporting_to(self, callback: Callable[[TrainProgress], object]) -> Callable[..., None]:
        history = History([], [])

        def report(step: int, loss: float, was_evaluated: bool, table: Any) -> None:
            nonlocal history
            history = history if table is None else History(*table)
            try:
                goes_on = callback(TrainProgress(step, loss, was_evaluated, history))
                self.flag |= goes_on is not None and not goes_on
            except BaseException as error:
                self._hold(error)

        return report

    @contextlib.contextmanager
    def holding_interrupts(self) -> Iterator[None]:
        is_main = threading.current_thread() is threading.main_thread()
        previous: Any = signal.getsignal(signal.SIGINT) if is_main else None

        def handle(number: int, frame: FrameType | None) -> None:
            try:
                previous(number, frame)
            except BaseException as error:
                self._hold(error)

        if callable(previous):
            signal.signal(signal.SIGINT, handle)
        try:
            yield
        finally:
            if callable(previous):
                signal.signal(signal.SIGINT, previous)
        if self._error is not None:
            raise self._error


def _require_known(options: Iterable[str]) -> None:
    for name in options:
        if name not in SessionOptions.__annotations__:
            known = list(inspect.signature(train).parameters)[3:-1]
            known += SessionOptions.__annotations__
            nearest = difflib.get_close_matches(name, known, 1)
            way_out = (
                f"did you mean {nearest[0]!r}?" if nearest else f"there are {', '.join(known)}"
            )
            raise TypeError(f"train has no option {name!r}; {way_out}")


def train(
    output_dir: Path,
    model: Layer,
    inputs: ExamplesLike | Callable[..., ExamplesLike],
    *,
    eval: ExamplesLike | None = None,
    steps: int = 1000,
    batch_size: int = 128,
    seed: int = 0,
    loss: Measure = "cross_entropy",
    metrics: Mapping[str, Measure] | Iterable[Measure] = (),
    optimizer: str | Mapping[str, Any] = "adam",
    learning_rate: float | None = None,
    eval_every: int = 100,
    checkpoint_every: int | None = None,
    checkpoints_kept: int = 2,
    start_from: Path | StartFrom | None = None,
    input_names: Iterable[str] = (),
    output_names: Iterable[str] = (),
    dynamic_length: bool = False,
    verbose: bool = False,
    progress: Callable[[TrainProgress], object] | None = None,
    **session: Unpack[SessionOptions],
) -> TrainResult:
    """Trains `model`, and writes checkpoints, model.stitch and its history to `output_dir`.

    If that holds a checkpoint, it resumes, and ends with the bits of an unbroken run. It releases
    the GIL. Ctrl-C ends the current step, writes a checkpoint, and then raises KeyboardInterrupt;
    a second one does not wait. Raises Diverged if the loss is no longer finite, and FileError if
    the folder is in use or holds another training.

    Args:
        inputs: Examples, which are shuffled for each epoch. C-contiguous arrays of float32, float64
            and int64 are read in place, and must not change meanwhile. Or a function of `step`, or
            of `step` and `seed`, that gives that step's batch and depends on nothing else.
        eval: Examples, all of which each evaluation covers.
        steps: in all, with those of earlier runs in the folder.
        seed: decides the initial weights, the order of the examples, and dropout.
        loss: a name, or a function of the outputs and the targets, each a Value or a tuple of
            several. It gives a number per example or part of one; training takes the weighted mean.
        metrics: a list of such measures, or a dict of them by name.
        optimizer: a name, or a dict of "name" and OptimizerOptions. `learning_rate` overrides it.
        eval_every, checkpoint_every: in steps. By default each evaluation is saved.
        start_from: a file or a folder with initial weights, or StartFrom for parts of them.
        input_names, output_names: for the stored model; by default "input" and "output".
        dynamic_length: lets the second axis of tokens and of sequences vary.
        verbose: writes evaluations to standard error, and a bar if that is a terminal.
        progress: called after each step. If it gives False or raises, that step is the last.
    """
    _require_known(session)
    stop = _Stop()
    options = {
        "eval": None if eval is None else _examples(eval, "eval"),
        "steps": integer(steps, "steps"),
        "batch_size": integer(batch_size, "batch_size"),
        "seed": seed_of(seed),
        "loss": measure_of(loss),
        "metrics": metrics_of(metrics),
        "optimizer": optimizer_options(optimizer, {"learning_rate": learning_rate}),
        "eval_every": integer(eval_every, "eval_every"),
        "checkpoint_every": (
            None if checkpoint_every is None else integer(checkpoint_every, "checkpoint_every")
        ),
        "checkpoints_kept": integer(checkpoints_kept, "checkpoints_kept"),
        "input_names": require_each(input_names, str, "input_names"),
        "output_names": require_each(output_names, str, "output_names"),
        "dynamic_length": bool(dynamic_length),
        "verbose": bool(verbose),
        "progress": (
            None if progress is None else stop.reporting_to(function_of(progress, "progress"))
        ),
        "session": _core.session_options(session),
        **_start(start_from),
    }
    examples = _batches(inputs) if callable(inputs) else _examples(inputs, "the examples")
    arguments = path_of(output_dir), layer_of(model, "the model")._core, examples, options
    with stop.holding_interrupts():
        first_step, last_step, table, *rest = _core.train(*arguments, stop.flag)
    return TrainResult(first_step, last_step, History(*table), *rest)
