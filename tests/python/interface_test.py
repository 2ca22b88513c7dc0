"""What the package shows to users, and that it agrees with the C++ headers."""

import ast
import inspect
import re
from pathlib import Path

import pytest

import stitch
from stitch import fit, nn
from stitch.nn._models import _TRANSFORMER_DEFAULTS

PATHS = Path(__file__).parents[2].glob("*/include/stitch/*/*.h")
HEADERS = re.sub(r"//.*", "", "".join(path.read_text() for path in PATHS))
MODULES = stitch, fit, nn


@pytest.mark.parametrize("module", MODULES)
def test_a_module_shows_only_its_documented_names(module):
    shown = {name for name in dir(module) if not name.startswith("_")} - {"fit", "nn"}
    assert shown == set(module.__all__) - {"__version__"}
    assert [name for name in shown if not getattr(module, name).__doc__] == []


def test_the_version_is_that_of_the_headers():
    assert stitch.__version__.split(".") == re.findall(r"#define STITCH_VERSION_\w+ (\d+)", HEADERS)


def test_text_that_is_not_unicode_is_refused_with_the_cause(graph):
    for call in nn.Relu().named, graph.placeholder, fit.Observable, nn.Layer:
        with pytest.raises(ValueError, match="name must be valid Unicode.*caf"):
            call("caf\udce9")


def test_a_path_with_a_null_character_is_refused_with_the_cause():
    for call in stitch.load_graph, stitch.inspect_graph, fit.FitResult.load:
        with pytest.raises(ValueError, match="a path holds a null character"):
            call("model\0.json")


def value_of(text):
    """That of a C++ initialiser, as Python spells it, or None unless it is a plain literal."""
    if enumerator := re.fullmatch(r"\w+::k(\w+)", text):
        return re.sub(r"(?<!^)([A-Z])", r"_\1", enumerator[1]).lower()
    spelt = {"true": "True", "false": "False"}.get(text, text).translate({123: "(", 125: ")"})
    try:
        return None if text == "{}" else ast.literal_eval(spelt)
    except (ValueError, SyntaxError):
        return None


def cpp_defaults(name):
    """Of the C++ function or constructor of that name, and of the option structs that it takes."""
    lists = re.findall(rf"(?<![\w.]){name}\(((?:[^()]|\([^()]*\))*)\)(?: const)?;", HEADERS)
    for struct in re.findall(r"\w+Options\b", " ".join(lists)):
        lists.append(re.search(rf"struct {struct} {{(.*?)\n}};", HEADERS, re.DOTALL)[1])
    pairs = re.findall(r"(\w+) = ({[^}]*}|[^,;]+)", ";".join(lists))
    return {key: value for key, text in pairs if (value := value_of(text.strip())) is not None}


def python_defaults():
    functions = [(name, getattr(module, name)) for module in MODULES for name in module.__all__]
    for _, kind in list(functions):
        functions += vars(kind).items() if inspect.isclass(kind) else []
    for name, function in functions:
        if inspect.isfunction(function) or function is nn.Network or function is stitch.UserOp:
            given = inspect.signature(function).parameters.values()
            yield name, {p.name: p.default for p in given if p.default is not p.empty}
    yield "TransformerLM", _TRANSFORMER_DEFAULTS


def test_defaults_are_those_of_cpp():
    compared = [
        (name, key, defaults[key], value)
        for name, defaults in python_defaults()
        if not name.startswith("_")
        for key, value in cpp_defaults(name).items()
        # None leaves the choice to C++, or follows NumPy.
        if defaults.get(key) is not None
    ]
    assert len(compared) > 60
    for name, key, found, wanted in compared:
        close = pytest.approx(wanted, rel=1e-15) if isinstance(wanted, float) else wanted
        assert found == close, f"{key} of {name}"
