"""Usage: write_elementwise.py EXTENSION OUTPUT

Writes the module stitch._elementwise, with a function for each entry of the library's registry.
It is plain source, so that type checkers and editors see each signature and docstring.
"""

import importlib.util
import sys
from pathlib import Path

# _math.py has these, with keywords and optional operands.
WRITTEN_BY_HAND = {"clip", "select"}

HEAD = '''\
"""Element-wise ops. They broadcast as in NumPy, and give NaN outside their domain.

The build writes this file from the registry of the C++ library.
"""

from __future__ import annotations

from ._graph import Operand, Value, apply

__all__ = {names!r}
'''

FUNCTION = """

def {name}({typed}, /) -> Value:
    {doc!r}
    return apply({name!r}, ({parameters},))
"""


def main(extension: str, output: str) -> None:
    # The package cannot be imported until this module exists, so the extension is loaded alone.
    spec = importlib.util.spec_from_file_location("_core", extension)
    assert spec is not None and spec.loader is not None
    core = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(core)
    entries = [entry for entry in core.elementwise_functions() if entry[0] not in WRITTEN_BY_HAND]
    text = HEAD.format(names=[name for name, _, _ in entries])
    for name, parameters, doc in entries:
        typed = ", ".join(f"{parameter}: Operand" for parameter in parameters.split(", "))
        text += FUNCTION.format(name=name, typed=typed, doc=doc, parameters=parameters)
    Path(output).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
