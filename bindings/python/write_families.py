"""Usage: write_families.py EXTENSION OUTPUT

Writes the module stitch._families, with a function of stitch.fit for each family of densities.
It is plain source, so that type checkers and editors see each signature and docstring.
"""

import importlib.util
import sys
from pathlib import Path

# In the order of DensityArgument::Kind: the type of an argument, and the call that checks it.
LIST = "Iterable[QuantityLike]", "_quantities({})"
KINDS = ("QuantityLike", "{}"), ("Observable", "_observable({})"), LIST, LIST

MODULE = '''\
"""The build writes this file from the densities of the C++ library."""

from __future__ import annotations

__all__ = {names!r}
{functions}

# These come last because stitch.fit imports the above, also when pickle imports this module first.
from collections.abc import Iterable

from .fit._density import Density
from .fit._quantities import Observable, Quantity, QuantityLike
from .fit._shapes import _make, _observable, _quantities
'''


def function(name: str, arguments: list[tuple[str, int, float | None]], doc: str) -> str:
    declared, passed = [], []
    for place, (argument, kind, default) in enumerate(arguments):
        annotation, check = ("Quantity", "{}") if place == kind == 0 else KINDS[kind]
        declared.append(f"{argument}: {annotation}" + ("" if default is None else f" = {default}"))
        passed.append(check.format(argument))
    body = f"    {doc!r}\n    return _make({name!r}, {', '.join(passed)})\n"
    return f"\n\ndef {name}({', '.join(declared)}) -> Density:\n{body}"


def main(extension: str, output: str) -> None:
    # The package cannot be imported until this module exists, so the extension is loaded alone.
    spec = importlib.util.spec_from_file_location("_core", extension)
    assert spec is not None and spec.loader is not None
    core = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(core)
    functions = {entry[0]: function(*entry) for entry in core.density_signatures() if entry[2]}
    text = MODULE.format(names=list(functions), functions="".join(functions.values()))
    Path(output).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
