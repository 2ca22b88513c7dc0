"""Usage: write_modules.py EXTENSION PACKAGE_FOLDER

Writes the modules stitch._elementwise and stitch._families, with a function for each entry of the
library's registries of ops and of densities. They are plain source, so that type checkers and
editors see each signature and docstring.
"""

import importlib.util
import keyword
import sys
from pathlib import Path

MODULE = '''\
"""The build writes this file from a registry of the C++ library."""

from __future__ import annotations

from math import inf

__all__ = {names!r}
{functions}

# These come last because the package imports the above, also when pickle imports this module first.
{imports}
'''

OP_IMPORTS = "from ._graph import Operand, Value, apply"
DENSITY_IMPORTS = """\
from collections.abc import Iterable

from .fit._density import Density
from .fit._quantities import Observable, Quantity, QuantityLike
from .fit._shapes import _make, _observable, _quantities, _quantity"""

# _math.py has these, with keywords and optional operands.
WRITTEN_BY_HAND = {"clip", "select"}
# `from stitch import *` would hide Python's own pow.
RENAMED = {"pow": "power"}

# In the order of DensityArgument::Kind: the type of an argument, and the call that checks it.
LIST = "Iterable[QuantityLike] | Quantity", "_quantities({})"
KINDS = ("QuantityLike", "_quantity({})"), ("Observable", "_observable({})"), LIST, LIST


def function(name: str, declared: list[str], result: str, doc: str, call: str) -> str:
    head = f"def {identifier(name)}({', '.join(declared)}) -> {result}:"
    return f"\n\n{head}\n    {doc!r}\n    return {call}\n"


def identifier(name: str) -> str:
    return f"{name}_" if keyword.iskeyword(name) else RENAMED.get(name, name)


def op(name: str, parameters: str, doc: str) -> str:
    names = [identifier(parameter) for parameter in parameters.split(", ")]
    declared = [f"{each}: Operand" for each in names]
    return function(name, [*declared, "/"], "Value", doc, f"apply({name!r}, ({', '.join(names)},))")


def density(name: str, arguments: list[tuple[str, int, float | None]], doc: str) -> str:
    declared, passed = [], []
    for place, (argument, kind, default) in enumerate(arguments):
        annotation, check = ("Quantity", "{}") if place == kind == 0 else KINDS[kind]
        optional = "" if default is None else f" = {default}"
        declared.append(f"{identifier(argument)}: {annotation}{optional}")
        passed.append(check.format(identifier(argument)))
    return function(name, declared, "Density", doc, f"_make({name!r}, {', '.join(passed)})")


def write(path: Path, functions: dict[str, str], imports: str) -> None:
    names = [identifier(name) for name in functions]
    text = MODULE.format(names=names, functions="".join(functions.values()), imports=imports)
    compile(text, path, "exec")  # A bad name then fails the build, and not a later import.
    path.write_text(text, "utf-8")


def main(extension: str, folder: str) -> None:
    # The package cannot be imported until these modules exist, so the extension is loaded alone.
    spec = importlib.util.spec_from_file_location("_core", extension)
    assert spec is not None and spec.loader is not None
    core = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(core)
    ops = {e[0]: op(*e) for e in core.elementwise_functions() if e[0] not in WRITTEN_BY_HAND}
    write(Path(folder, "_elementwise.py"), ops, OP_IMPORTS)
    densities = {e[0]: density(*e) for e in core.density_signatures() if e[2]}
    write(Path(folder, "_families.py"), densities, DENSITY_IMPORTS)


if __name__ == "__main__":
    main(*sys.argv[1:])
