"""What the handles of models share: they are pickled as the call that made them."""

from __future__ import annotations

import html
import itertools
import operator
from collections.abc import Callable, Iterable
from typing import Any, Self

# A browser takes minutes over a table of all parameters of a large model.
MOST_ROWS = 1000


class Handle:
    """Holds an object of the extension, and the call that makes another like it.

    The call's arguments are handles too, so `pickle` and `copy.deepcopy` keep what models share.
    """

    __slots__ = ("__weakref__", "_core", "_recipe")

    _core: Any
    _recipe: tuple[Callable[..., Any], tuple[Any, ...]]

    def __init__(self) -> None:
        raise TypeError(f"a {type(self).__name__} comes from one of the functions of stitch.fit")

    @classmethod
    def _made(cls, core: Any, maker: Callable[..., Any], *arguments: Any) -> Self:
        handle = cls.__new__(cls)
        handle._core, handle._recipe = core, (maker, arguments)
        return handle

    def __getstate__(self) -> Any:
        """What has changed since the call."""
        return None

    def __reduce__(self) -> tuple[Any, ...]:
        # The maker may be a model's method, and `deepcopy` copies only the arguments.
        maker, arguments = self._recipe
        return operator.call, (maker, *arguments), self.__getstate__()

    def __copy__(self) -> Self:
        return self


def html_table(
    caption: str, header: Iterable[str], rows: Iterable[Iterable[object]], notes: Iterable[str] = ()
) -> str:
    """A table for notebooks. All that is given stays text, for the browser and for MathJax."""

    def tagged(tag: str, content: object) -> str:
        text = f"{content:.6g}" if isinstance(content, float) else str(content)
        return f"<{tag}>{html.escape(text)}</{tag}>"

    rest = iter(rows)
    lines = [
        [tagged("th", title) for title in header],
        *([tagged("td", cell) for cell in row] for row in itertools.islice(rest, MOST_ROWS)),
    ]
    if left_out := sum(1 for _ in rest):
        lines.append([tagged("td", f"and {left_out} more")])
    body = "".join(f"<tr>{''.join(line)}</tr>" for line in lines)
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><table>{tagged("caption", caption)}{body}'
        f"</table>{''.join(tagged('p', note) for note in notes)}</div>"
    )
