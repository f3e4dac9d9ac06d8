"""A few vectors times a large matrix, which have kernels of their own."""

import ml_dtypes
import numpy as np
import pytest

import einloom as el


@pytest.mark.parametrize("dtype", ["float32", "float16", ml_dtypes.bfloat16])
@pytest.mark.parametrize(
    ("count", "rows", "width"),
    [
        (1, 32, 9001),
        (1, 257, 256),
        (2, 300, 2531),
        (3, 2051, 1099),
        (7, 9001, 263),
        (32, 1777, 1301),
    ],
)
def test_whole_numbers_give_exact_sums(count, rows, width, dtype):
    random = np.random.default_rng(rows)
    matrix = random.integers(-3, 4, (rows, width + 3), np.int8).astype(dtype)
    for w in matrix[:, :width], matrix[::-1, 1:-2]:
        for letters, length in ("kn", rows), ("nk", width):
            x = random.integers(-3, 4, (2 * length, count)).astype(dtype)[::-2].T
            exact = np.einsum(f"vk,{letters}->vn", np.float32(x), np.float32(w), optimize=True)
            expected = exact.astype(dtype)
            np.testing.assert_array_equal(el.einsum(f"vk,{letters}->vn", x, w), expected)
            np.testing.assert_array_equal(el.einsum(f"{letters},vk->nv", w, x), expected.T)


@pytest.mark.parametrize("letters", ["kn", "nk"])
def test_an_infinity_near_the_end_of_a_row_counts_once(letters):
    w = np.ones((1001, 1001), np.float32)
    w[-12, -12] = np.inf
    expected = np.full((2, 1001), 1001, np.float32)
    expected[:, -12] = np.inf
    x = np.ones((2, 1001), np.float32)
    np.testing.assert_array_equal(el.einsum(f"vk,{letters}->vn", x, w), expected)
