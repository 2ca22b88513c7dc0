"""The modules of the package import each other without a cycle."""

import ast
import graphlib
import importlib.util
from pathlib import Path

import stitch

PACKAGE = Path(stitch.__file__).parent
# The build tree links to the subpackages, and rglob does not follow links.
FILES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for pattern in ("*.py", "*/*.py")
    for path in PACKAGE.glob(pattern)
}
MODULES = {*FILES, "stitch._core"}


def imported_by(module):
    """Also within functions and under TYPE_CHECKING, where a cycle would only be hidden."""
    package = module if FILES[module].name == "__init__.py" else module.rpartition(".")[0]
    for node in ast.walk(ast.parse(FILES[module].read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                yield f"{source}.{alias.name}" if f"{source}.{alias.name}" in MODULES else source


def test_imports_form_no_cycle():
    imports = {module: MODULES.intersection(imported_by(module)) for module in FILES}
    assert "stitch._graph" in imports["stitch._elementwise"] & imports["stitch.nn._layer"]
    graphlib.TopologicalSorter(imports).prepare()  # A CycleError lists the modules.
