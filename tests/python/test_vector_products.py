"""A vector times a large matrix, which has a kernel of its own."""

import numpy as np
import pytest

import einloom as el


@pytest.mark.parametrize(("rows", "width"), [(32, 9001), (257, 256), (300, 531), (2051, 4099)])
def test_whole_numbers_give_exact_sums(rows, width):
    random = np.random.default_rng(rows)
    vector = random.integers(-3, 4, 2 * rows).astype(np.float32)
    matrix = random.integers(-3, 4, (rows, width + 3), np.int8).astype(np.float32)
    for x, w in (vector[:rows], matrix), (vector[::-2], matrix[::-1, 1:-2]):
        expected = x.astype(np.float64) @ w
        np.testing.assert_array_equal(el.einsum("k,kn->n", x, w), expected)
        np.testing.assert_array_equal(el.einsum("kn,k->n", w, x), expected)
