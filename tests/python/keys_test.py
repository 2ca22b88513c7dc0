import tracemalloc

import numpy as np
import pytest

from stitch._caches import key_text


@pytest.mark.parametrize("dtype", ["float64", "int8", "complex64", "datetime64[s]", "U3"])
@pytest.mark.parametrize("rows", [2, 300])
def test_an_array_counts_by_its_elements_whatever_their_layout(dtype, rows):
    array = (np.arange(4 * rows) % 100).reshape(rows, 4).astype(dtype)
    key = key_text(array)
    assert key_text(np.asfortranarray(array)) == key
    assert key_text(np.repeat(array, 2, axis=1)[:, ::2]) == key
    assert key_text(array.reshape(4, rows)) != key
    array[-1, -1] = array[0, 0]
    assert key_text(array) != key


def test_a_masked_array_counts_by_its_mask_and_what_it_shows():
    array = np.ma.masked_less(np.arange(1000.0), 1)
    key = key_text(array)
    array.data[0] = 5
    assert key_text(array) == key
    array.mask[1] = True
    assert key_text(array) != key


def test_a_contiguous_array_is_not_copied():
    array = np.zeros(1_000_000)
    array.flags.writeable = False
    tracemalloc.start()
    key_text(array)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < array.nbytes / 100
