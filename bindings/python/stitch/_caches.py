"""Keys, pinned values and the cache of machine code."""

from __future__ import annotations

import enum
import os
from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _core
from ._convert import Path, integer, path_of, require, require_each
from ._graph import Value, apply, first_value

_MOST_BYTES_IN_FULL = 256


def _elements_text(array: Any) -> str:
    """The elements in row-major order, or a 128-bit hash of them if they are many."""
    if array.nbytes <= _MOST_BYTES_IN_FULL:
        return str(array.tobytes().hex())
    # A masked array counts with its fill value in place of what it hides.
    plain = np.asarray(array.filled() if hasattr(array, "mask") else array)
    if plain.flags.c_contiguous:
        return str(_core.content_digest(plain.reshape(-1).view(np.uint8)))
    return str(_core.content_digest(np.frombuffer(plain.tobytes(), np.uint8)))


def key_text(part: Any) -> str:
    """The content of a key. Equal texts mean equal content, of the same kinds."""
    if part is None or isinstance(part, bool | range | bytes):
        return ascii(part)
    if isinstance(part, enum.Enum):
        return ascii((type(part).__module__, type(part).__qualname__, part._name_, part._value_))
    for kind in (int, float, complex):
        if isinstance(part, kind):
            return kind.__repr__(part)
    if isinstance(part, str | os.PathLike):
        return ascii(os.fspath(part))
    if isinstance(part, tuple | list):
        return f"[{','.join(map(key_text, part))}]"
    if isinstance(part, Mapping):
        return f"map{key_text(list(part.items()))}"
    if isinstance(part, Set):
        return f"set{key_text(sorted(map(key_text, part)))}"
    if isinstance(part, np.dtype):
        return repr(part)
    if isinstance(part, np.ndarray | np.generic) and not part.dtype.hasobject:
        mask = getattr(part, "mask", None)
        return f"array{key_text((part.dtype, part.shape, _elements_text(part), mask))}"
    if hasattr(type(part), "__dataclass_fields__"):
        fields = {name: getattr(part, name, None) for name in part.__dataclass_fields__}
        return f"record{key_text((type(part).__module__, type(part).__qualname__, fields))}"
    raise TypeError(
        f"a key cannot hold a {type(part).__name__}, whose identity does not tell what has changed "
        "in it; give its content as numbers, strings, arrays, containers or dataclasses"
    )


def as_text(key: Callable[[], object]) -> Callable[[], str]:
    if not callable(key):
        raise TypeError("a key must be a function, which is asked again on each use")
    return lambda: key_text(key())


def cached(
    value: Value,
    key: Callable[[], object] | None = None,
    *,
    name: str = "",
    tags: Iterable[str] = (),
) -> Value:
    """Pins `value` and its derivatives: each session keeps them even if their variables change.

    They are computed again when `key()`, which each run calls, returns something else, or after
    `Session.invalidate`. A graph that is saved or pickled needs a `name` for each key.
    """
    settings = require(name, str, "the name"), require_each(tags, str, "the tags")
    graph = first_value("cached", (value,)).graph
    callback = None if key is None else graph._code.callback(as_text(key))
    pinned = apply("cached", (value,), callback, *settings)
    if key is not None:
        graph._keys[name] = key
    return pinned


@dataclass(frozen=True)
class CodeCacheOptions:
    """Where machine code is kept on disk, if anywhere, and the size beyond which old files go."""

    folder: str | None
    max_disk_bytes: int


@dataclass(frozen=True)
class CodeCacheStatistics:
    """Counts since the process began."""

    compiled: int
    memory_hits: int
    disk_hits: int
    kernels_in_memory: int


def code_cache_options() -> CodeCacheOptions:
    """The present settings of the cache of machine code."""
    folder, max_disk_bytes = _core.code_cache()[:2]
    return CodeCacheOptions(os.fsdecode(folder) or None, max_disk_bytes)


def set_code_cache_options(*, folder: Path | None, max_disk_bytes: int | None = None) -> None:
    """Keeps machine code in `folder`, which only people you trust may write to, or not on disk.

    Without `max_disk_bytes`, that limit stays as it is.
    """
    limit = code_cache_options().max_disk_bytes if max_disk_bytes is None else max_disk_bytes
    _core.set_code_cache(path_of(folder or ""), integer(limit, "max_disk_bytes", 0))


def code_cache_statistics() -> CodeCacheStatistics:
    """How often machine code was compiled, and how often it was found."""
    return CodeCacheStatistics(*_core.code_cache()[2:])
