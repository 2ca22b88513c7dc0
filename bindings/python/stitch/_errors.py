"""Exceptions and warnings. The extension finds them here by name."""

import sys
import warnings


class Error(Exception):
    """The base of the exceptions of stitch."""


class ShapeError(Error, ValueError):
    """Shapes that do not fit an op, a feed or each other."""


class DTypeError(Error, TypeError):
    """An element type that does not fit an op or a feed."""


class GraphError(Error, ValueError):
    """Misuse of a graph: values of two graphs, an unknown name, a missing derivative rule."""


class FeedError(Error, ValueError):
    """A feed that is missing or given twice."""


class RunError(Error, RuntimeError):
    """A failure that depends on the values of a run: an index out of range, a failed assertion."""


class SolverError(RunError):
    """find_root, linear_solve or odeint has found no solution for the values of a run."""


class FileError(Error, OSError):
    """A file that cannot be read or written, or whose content is not what it should be."""


class DeviceError(Error, RuntimeError):
    """A GPU that is missing, out of memory or failing, or its libraries."""


class Cancelled(Error):
    """Work that was stopped on request. Ctrl-C raises KeyboardInterrupt instead."""


class ModelError(Error, ValueError):
    """A model that makes no sense: a value outside its limits, two parameters of one name."""


class DataError(Error, ValueError):
    """Data that are malformed or do not fit the model: a missing column, a NaN, a jagged array."""


class FormulaError(Error, ValueError):
    """Text that is not a formula. The message quotes it and points at the place."""


class Diverged(RunError):
    """A training whose loss or weights have become infinite or NaN. Its checkpoints are kept."""


class StitchWarning(UserWarning):
    """The category of the warnings of stitch."""


# Tracebacks and pickles name each class by the module that users take it from.
for _kind in Error, *Error.__subclasses__(), StitchWarning:
    _kind.__module__ = "stitch"
ModelError.__module__ = DataError.__module__ = FormulaError.__module__ = "stitch.fit"
Diverged.__module__ = "stitch.nn"


def warn(message: str) -> None:
    """Warns from the innermost line outside this package."""
    level, frame = 1, sys._getframe()
    while frame.f_back is not None and frame.f_globals.get("__name__", "").startswith("stitch."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, StitchWarning, stacklevel=level)
