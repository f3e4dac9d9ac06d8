"""The meaning of einsum on arrays: the table of cases, random networks, and known pitfalls."""

import ml_dtypes
import numpy as np
import pytest
from einsum_cases import (
    ALL_DTYPES,
    INVALID,
    VALID,
    assert_matches_naive,
    case_id,
    naive_einsum,
    random_array,
    random_case,
)

import einloom as el

M = np.array([[1, 2], [3, 4]])


@pytest.mark.parametrize("case", VALID, ids=case_id)
def test_case_in_every_type(case):
    equation, *shapes = case
    rng = np.random.default_rng(0)
    for dtype in ALL_DTYPES:
        operands = [random_array(rng, shape, dtype) for shape in shapes]
        result = el.einsum(equation, *operands)
        assert_matches_naive(result, equation, operands, dtype)
        assert result.flags.c_contiguous
        assert not any(np.shares_memory(result, operand) for operand in operands)
    assert el.einsum_shape(equation, *shapes) == result.shape


def test_the_naive_evaluator_agrees_with_numpy():
    rng = np.random.default_rng(0)
    for equation, *shapes in VALID:
        labels = equation.split("->")[1].replace("...", "")
        if len(set(labels)) == len(labels):
            operands = [random_array(rng, shape, "float64") for shape in shapes]
            expected = np.einsum(equation, *operands)
            np.testing.assert_allclose(naive_einsum(equation, *operands), expected, atol=1e-12)
    np.testing.assert_array_equal(naive_einsum("a->aa", np.array([1, 2])), [[1, 0], [0, 2]])


@pytest.mark.parametrize(("case", "message"), INVALID, ids=[case_id(c) for c, _ in INVALID])
def test_invalid_case(case, message):
    equation, *shapes = case
    for function in (el.einsum, el.einsum_path):
        with pytest.raises(ValueError, match=message):
            function(equation, *map(np.ones, shapes))
    with pytest.raises(ValueError, match=message):
        el.einsum_shape(equation, *shapes)


def test_a_caret_marks_bad_syntax():
    with pytest.raises(ValueError, match="letter") as error:
        el.einsum("éj,j$->é", M, M)
    assert str(error.value).splitlines()[1:] == ["  éj,j$->é", "      ^"]
    with pytest.raises(ValueError, match="letter") as error:
        el.einsum("a" * 500 + "\0" + "b" * 500, M)
    _, line, caret = str(error.value).splitlines()
    assert len(line) < 100
    assert line[caret.index("^") - 1 :].startswith("a?b")


@pytest.mark.parametrize(
    ("equation", "shapes", "expected"),
    [
        ("bijl,bjkm->bik", [(None, None, None, 5), (None, None, 4, None)], (None, None, 4)),
        ("bijl,bjkm->bik", [None, None], (None, None, None)),
        ("...ij,...->...i", [(None, 3, None, 2), (None, 3)], (None, 3, None)),
        ("...ij,...jk->...ik", [None, None], None),
        ("...ij,...jk->ik", [None, (3, 4)], (None, 4)),
        ("a,a->a", [(None,), (5,)], (5,)),
        ("a,a->a", [(5,), (None,)], (5,)),
        ("a,a->a", [(1,), (None,)], (None,)),
        ("a,a->a", [(None,), (1,)], (None,)),
        ("aa->a", [(None, 1)], (1,)),
        ("aB", [(None, 3)], (3, None)),
    ],
)
def test_shapes_known_in_part(equation, shapes, expected):
    assert el.einsum_shape(equation, *shapes) == expected


def test_bad_partial_shapes():
    with pytest.raises(ValueError, match=r"size 2 .* but 3"):
        el.einsum_shape("a,a,a", (2,), (None,), (3,))
    with pytest.raises(ValueError, match="negative size"):
        el.einsum_shape("a", (-1,))
    with pytest.raises(TypeError, match="integers and None, not float"):
        el.einsum_shape("a", (2.0,))


def with_random_strides(rng, array):
    """The same values as a permuted, stepped and reversed view; or a broadcast of some of them."""
    order = rng.permutation(array.ndim)
    steps = rng.choice([1, 1, 1, 2, -1, -3], array.ndim)
    store = np.zeros([array.shape[axis] * abs(steps[axis]) for axis in order], array.dtype)
    view = store.transpose(np.argsort(order))[(*(slice(None, None, s) for s in steps), ...)]
    view[...] = array
    if array.ndim and rng.random() < 0.1:
        return np.broadcast_to(view.take([0], rng.integers(array.ndim)), array.shape)
    return view


@pytest.mark.parametrize("seed", range(10))
def test_random_equations_strides_types_and_memory_limits(seed):
    rng = np.random.default_rng(seed)
    for _ in range(100):
        equation, shapes = random_case(rng)
        mixed = rng.random() < 0.3
        palette = rng.choice([t for t in ALL_DTYPES if not mixed or t != "bfloat16"], 1 + 2 * mixed)
        operands = [
            with_random_strides(rng, random_array(rng, shape, rng.choice(palette)))
            for shape in shapes
        ]
        dtype = np.result_type(*operands)
        limit = rng.choice([None, None, 0, 100, 1000])
        result = el.einsum(equation, *operands, memory_limit=limit)
        assert_matches_naive(result, equation, operands, dtype)
        if result.size and rng.random() < 0.3:
            out = with_random_strides(rng, np.ones(result.shape, dtype))
            if out.flags.writeable:
                el.einsum(equation, *operands, out=out, memory_limit=limit)
                assert_matches_naive(out, equation, operands, dtype)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("memory_limit", [None, 64])
def test_half_types_round_once(dtype, memory_limit):
    def ones(*shape):
        return np.ones(shape, dtype)

    np.testing.assert_array_equal(el.einsum("ij,jk", ones(2, 600), ones(600, 2)), 600)
    np.testing.assert_array_equal(el.einsum("ij->j", ones(5120, 3)), 5120)
    # An intermediate of 2049 has no half value, and only an exact one leaves this difference.
    terms = np.array([[2048, 1], [2048, 0]], dtype)
    signs = np.array([1, -1], dtype)
    assert el.einsum("ij,j,i", terms, ones(2), signs, memory_limit=memory_limit) == 1
    assert el.einsum("ij,i->", terms, signs, memory_limit=memory_limit) == 1


def test_long_sums_stay_accurate():
    tenths = np.full((2**21, 2), 0.1, np.float32)
    np.testing.assert_allclose(el.einsum("ij->j", tenths), 2**21 * 0.1, rtol=1e-5)
    np.testing.assert_allclose(el.einsum("ij,ij->", tenths, tenths), 2**22 * 0.01, rtol=1e-5)
    rows = tenths[:50_000]
    sliced = el.einsum("ij,ik->", rows, rows, memory_limit=0)
    np.testing.assert_allclose(sliced, 50_000 * 0.04, rtol=1e-6)


def test_more_elements_than_32_bits_count():
    assert el.einsum("ij->", np.broadcast_to(np.int64(1), (65537, 65536))) == 4295032832


def test_types_do_not_depend_on_the_path():
    hundreds = np.full(3, 100, np.int8)
    assert el.einsum("i,i", hundreds, hundreds) == np.int8(48)
    assert el.einsum("i,j->", hundreds, np.ones(1, np.int32)) == 300
    for path in ([(0, 1), (0, 1)], [(1, 2), (0, 1)]):
        assert el.einsum("i,i,j->", hundreds, hundreds, [1.0], optimize=path) == 30000
    assert el.einsum("i,j->", [True, True], np.int8([3])) == 6
    assert el.einsum("i,i", [True] * 256, [True] * 256) is np.True_


def test_one_meaning():
    assert el.einsum("i,i", [1, 2, 3], [5]) == 30
    assert el.einsum("aB", np.ones((2, 3))).shape == (3, 2)
    assert el.einsum("b...a", np.ones((2, 4, 3))).shape == (4, 3, 2)
    np.testing.assert_array_equal(el.einsum("ij,jk->k", M, M), [22, 32])
    np.testing.assert_array_equal(el.einsum(" i j , j k -> i k ", M, M), M @ M)
    np.testing.assert_array_equal(el.einsum("中é,é😀", M, M), M @ M)


def test_nan_and_infinity():
    assert np.isnan(el.einsum("i,i", [0.0, 1.0], [np.inf, 1.0]))
    assert el.einsum("ii", [[1, np.nan], [np.inf, 2]]) == 3
    np.testing.assert_array_equal(el.einsum("i->ii", [np.inf, np.nan]), [[np.inf, 0], [0, np.nan]])
    assert el.einsum("i,j->", np.ones(0), [np.nan]) == 0


def test_limits_are_refused():
    def vast(*shape):
        return np.broadcast_to(np.float32(1), shape)

    with pytest.raises(ValueError, match="at most 10000 operands"):
        el.einsum("," * 10_000, *[1.0] * 10_001)
    with pytest.raises(ValueError, match="at most 64 axes"):
        el.einsum("a->" + "a" * 65, [1.0])
    with pytest.raises(ValueError, match="64-bit"):
        el.einsum("a,b", vast(2**40), vast(2**40))
    with pytest.raises(MemoryError):
        el.einsum("a,b", vast(2**24), vast(2**24))
    with pytest.raises(ValueError, match="flops"):
        el.einsum("ab,bc,ca->", *[vast(2**25, 2**25)] * 3)


@pytest.mark.parametrize("dtype", ["float32", "float64", ml_dtypes.bfloat16])
@pytest.mark.parametrize("depth,width", [(96, 16), (34, 10), (35, 8), (8, 3)])
def test_columns_of_a_narrow_product_stay_apart(depth, width, dtype):
    random = np.random.default_rng(depth)
    x, w = random.integers(1, 3, (301, depth)), random.integers(-1, 2, (depth, width))
    w = np.where(np.arange(width) == 1, np.inf, w)
    product = el.einsum("ij,jk->ik", x.astype(dtype), w.astype(dtype))
    np.testing.assert_array_equal(product.astype("float64"), (x[:, :, None] * w).sum(1))
