"""Every element-wise function of the registry is in the package, in formulas and in the manual.

Run as a script, this writes the manual's table anew.
"""

import inspect
import pickle
import re
from pathlib import Path

import pytest

import stitch
from stitch import fit

ENTRIES = stitch._core.elementwise_functions()
PAGE = Path(__file__).parents[2] / "docs" / "graphs" / "ops.md"
COMMAND = "PYTHONPATH=build/python build/python-env/bin/python tests/python/registry_test.py"
TYPE_NAMES = {
    ("float64",): "floating",
    ("float64", "int64"): "numbers",
    ("float64", "int64", "bool"): "all",
    ("bool",): "bool",
}


def in_python(name):
    return getattr(stitch, "power" if name == "pow" else name)


def operands(graph, parameters, dtype):
    dtypes = ["bool" if each == "condition" else dtype for each in parameters.split(", ")]
    return [graph.constant(1, each) for each in dtypes]


def types_of(name, parameters):
    def takes(dtype):
        try:
            in_python(name)(*operands(stitch.Graph(), parameters, dtype))
        except stitch.DTypeError:
            return False
        return True

    return tuple(filter(takes, ("float64", "int64", "bool")))


def type_names(types):
    return TYPE_NAMES.get(types, ", ".join(types))


def escaped(text):
    return text.replace("|", r"\|").replace("**", r"\*\*")


def page_with_current_table():
    rows = [
        (f"`{name}({parameters})`", type_names(types_of(name, parameters)), escaped(doc))
        for name, parameters, doc in ENTRIES
    ]
    head = "| Function | Types | Result |\n|---|---|---|\n"
    table = head + "".join(f"| {' | '.join(row)} |\n" for row in rows)
    page, count = re.subn(re.escape(head) + r"(\|.*\n)*", lambda _: table, PAGE.read_text())
    assert count == 1
    return page


def test_the_manual_lists_the_registry():
    assert PAGE.read_text() == page_with_current_table(), f"to update {PAGE.name}, run: {COMMAND}"


def test_importing_everything_leaves_pow_alone():
    assert "pow" not in stitch.__all__


@pytest.mark.parametrize("arguments", [(4, [1.0]), ([4], 1), (4, [1.0, 2.0])])
def test_a_density_refuses_a_list_for_a_number(arguments):
    with pytest.raises(TypeError, match="not a list"):
        fit.gaussian(fit.Observable("x", 0, 10), *arguments)


@pytest.mark.parametrize(("name", "parameters"), [entry[:2] for entry in ENTRIES])
def test_python_and_formulas_have_the_same_function(graph, name, parameters):
    function = in_python(name)
    assert function.__name__ in stitch.__all__
    assert pickle.loads(pickle.dumps(function)) is function
    assert len(inspect.signature(function).parameters) == len(parameters.split(", "))

    given = operands(graph, parameters, types_of(name, parameters)[0])
    given = [x if x.dtype == bool else x * (0.3 + 0.2 * i) for i, x in enumerate(given)]
    session = stitch.Session(graph, engine="reference")
    text = f"{name}({', '.join(str(float(x)) for x in session.run(given))}) * one"
    found = fit.formula(text, [fit.Parameter("one", 1)]).value
    assert found == pytest.approx(float(session.run(function(*given))), rel=1e-14, nan_ok=True)


def test_hs3_gets_only_functions_that_roofit_has(tmp_path):
    x = fit.Observable("x", 1, 2)

    def write(text):
        shape = fit.custom(fit.formula(text, [x, fit.Parameter("square", 1)]))
        fit.write_hs3(tmp_path / "model.json", fit.unbinned_nll(shape, [1.5]))

    write("ndtr(square * x)")
    assert "TMath::Freq((square * x))" in (tmp_path / "model.json").read_text()
    with pytest.raises(fit.FormulaError, match="RooFit.*function softplus"):
        write("softplus(square * x)")


if __name__ == "__main__":
    PAGE.write_text(page_with_current_table())
