"""Who keeps alive the Python code that nodes call.

The garbage collector cannot see what the extension holds. If that were the code itself, code that
refers to its graph would never be freed. So the extension holds a weak Callback, and the code
belongs to each Graph, Function or UserOp through which such a node can still be reached.
"""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Iterator
from typing import Any


class Callback:
    """Calls a function that its Owners keep alive."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function: Callable[[], Any] = weakref.ref(function)

    def __call__(self, *arguments: Any) -> Any:
        """Calls the function."""
        return self._function()(*arguments)

    def hold(self) -> None:
        """Keeps the function for as long as the extension keeps this."""
        function = self._function()
        self._function = lambda: function


class Owner:
    """Keeps the functions of Callbacks, each until the extension has dropped its Callback."""

    def __init__(self, *, is_lasting: bool = True) -> None:
        """Unless it `is_lasting`, the nodes may outlive it, and the extension keeps the code."""
        self._is_lasting = is_lasting
        self._heirs: list[Owner] = []
        self._functions: weakref.WeakKeyDictionary[Callback, Any] = weakref.WeakKeyDictionary()

    def callback(self, function: Callable[..., Any]) -> Callback:
        """What to give the extension in place of `function`."""
        callback = Callback(function)
        self._keep(callback, function)
        return callback

    def share(self, other: Owner) -> None:
        """Also keeps all that `other` keeps now."""
        for reference in other._functions.keyrefs():
            if (callback := reference()) is not None:
                self._keep(callback, other._functions[callback])

    @contextlib.contextmanager
    def passing_to(self, heir: Owner) -> Iterator[None]:
        """What this gets within the `with` block, `heir` keeps too."""
        self._heirs.append(heir)
        try:
            yield
        finally:
            self._heirs.remove(heir)

    def _keep(self, callback: Callback, function: Callable[..., Any]) -> None:
        heirs = self._heirs.copy()
        for owner in (self, *heirs):
            owner._functions[callback] = function
        if not self._is_lasting and not heirs:
            callback.hold()
