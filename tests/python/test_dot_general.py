"""dot_general and tensordot on arrays."""

import numpy as np
import pytest
from einsum_cases import ALL_DTYPES, DOT_INVALID, DOT_VALID, assert_matches_naive, random_array

import einloom as el

MATMUL = (((1,), (0,)), ((), ()))
BATCHED = (((2,), (1,)), ((0,), (0,)))
DOT = (((0,), (0,)), ((), ()))


@pytest.mark.parametrize(("lhs_shape", "rhs_shape", "dimensions", "equation"), DOT_VALID)
def test_case_in_every_type(lhs_shape, rhs_shape, dimensions, equation):
    rng = np.random.default_rng(0)
    for dtype in ALL_DTYPES:
        operands = [random_array(rng, shape, dtype) for shape in (lhs_shape, rhs_shape)]
        result = el.dot_general(*operands, dimensions)
        assert isinstance(result, np.ndarray)
        assert_matches_naive(result, equation, operands, dtype)
    assert el.dot_general_shape(lhs_shape, rhs_shape, dimensions) == result.shape


@pytest.mark.parametrize(("lhs_shape", "rhs_shape", "dimensions", "message"), DOT_INVALID)
def test_invalid_case(lhs_shape, rhs_shape, dimensions, message):
    with pytest.raises(ValueError, match=message):
        el.dot_general(np.ones(lhs_shape), np.ones(rhs_shape), dimensions)
    with pytest.raises(ValueError, match=message):
        el.dot_general_shape(lhs_shape, rhs_shape, dimensions)


def test_shapes_known_in_part():
    assert el.dot_general_shape((3, 4), (None, 2), MATMUL) == (3, 2)
    assert el.dot_general_shape((None, None, 3), (5, 3, 4), BATCHED) == (5, None, 4)
    assert el.dot_general_shape((1, 2, None), (None, None, None), BATCHED) == (1, 2, None)
    with pytest.raises(ValueError, match="negative size"):
        el.dot_general_shape((3, -1), (None, 2), MATMUL)


@pytest.mark.parametrize(
    ("lhs_dtype", "rhs_dtype", "preferred"),
    [
        ("int8", "int8", "int32"),
        ("uint8", "int8", "int32"),
        ("uint64", "int64", "int64"),
        ("int32", "int32", "int8"),
        ("bool", "bool", "int32"),
        ("int8", "int8", "float32"),
        ("bfloat16", "bfloat16", "float32"),
        ("float16", "bfloat16", "float64"),
        ("float32", "float32", "bfloat16"),
        ("float32", "float64", "complex64"),
    ],
)
def test_preferred_element_type(lhs_dtype, rhs_dtype, preferred):
    rng = np.random.default_rng(0)
    operands = [random_array(rng, (2, 5, 70), lhs_dtype), random_array(rng, (2, 70, 3), rhs_dtype)]
    result = el.dot_general(*operands, BATCHED, preferred_element_type=preferred)
    assert_matches_naive(result, "bij,bjk->bik", operands, preferred)


def test_narrow_operands_sum_in_the_preferred_type():
    hundreds = np.full(3, 100, np.int8)
    assert el.dot_general(hundreds, hundreds, DOT) == 48
    assert el.dot_general(hundreds, hundreds, DOT, preferred_element_type=np.int32) == 30000


@pytest.mark.parametrize(
    "precision", [None, "default", "high", "HIGHEST", ("default", "highest"), [None, "high"]]
)
def test_no_precision_loses_bits(precision):
    lhs = np.full((2, 40, 40), 1 + 2**-23, np.float32)
    identity = np.broadcast_to(np.eye(40, dtype=np.float32), lhs.shape)
    np.testing.assert_array_equal(el.dot_general(lhs, identity, BATCHED, precision), lhs)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"precision": "low"}, ValueError, 'not "low"'),
        ({"precision": ["high"] * 3}, ValueError, "3 entries"),
        ({"precision": 2}, TypeError, "precision"),
        ({"preferred_element_type": "int32"}, TypeError, "int32 cannot hold .* float64"),
        ({"dimension_numbers": ((0,), (0,))}, ValueError, "dimension_numbers"),
        ({"dimension_numbers": ((0, 0), ((), ()))}, TypeError, "dimension_numbers"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        el.dot_general([1.0], [1.0], **{"dimension_numbers": DOT, **options})


@pytest.mark.parametrize("axes", [0, 1, 2, (0, -1), ([2, -2], [0, 1]), ((), ())])
def test_tensordot(axes):
    a, b = np.arange(18).reshape(2, 3, 3), np.arange(18).reshape(3, 3, 2)
    np.testing.assert_array_equal(el.tensordot(a, b, axes), np.tensordot(a, b, axes), strict=True)


def test_tensordot_refuses_too_many_axes():
    with pytest.raises(ValueError, match="2 axes of ranks 1 and 1"):
        el.tensordot([1], [1])
