"""The functions that the build writes from the library's families of densities."""

import inspect
import pickle
import subprocess
import sys

import pytest

from stitch import fit


def test_they_have_keywords_defaults_and_types():
    assert str(inspect.signature(fit.argus)) == (
        "(x: 'Quantity', endpoint: 'QuantityLike', slope: 'QuantityLike', "
        "power: 'QuantityLike' = 0.5) -> 'Density'"
    )
    x = fit.Observable("x", 0, 1)
    assert fit.polynomial(coefficients=iter([1, 2]), x=x).pdf(1) == pytest.approx(1.5)
    with pytest.raises(TypeError, match="x must be of type Observable"):
        fit.chebyshev(2 * x, [0.1])


def test_a_new_process_can_unpickle_one():
    program = "import pickle, sys; print(pickle.load(sys.stdin.buffer).__name__)"
    found = subprocess.check_output([sys.executable, "-c", program], input=pickle.dumps(fit.gamma))
    assert found == b"gamma\n"
