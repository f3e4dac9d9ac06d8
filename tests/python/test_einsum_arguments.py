"""einsum as a drop-in for NumPy's: its arguments, and the arrays that it reads."""

import gc
import itertools
import os
import weakref
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from einsum_cases import ALL_DTYPES

import einloom as el

M = np.array([[1, 2], [3, 4]])
NUMPY_DTYPES = [dtype for dtype in ALL_DTYPES if dtype != "bfloat16"]


def assert_like_numpy(*arguments, **options):
    expected = np.einsum(*arguments, **options)
    result = el.einsum(*arguments, **options)
    assert type(result) is type(expected)
    np.testing.assert_array_equal(result, expected, strict=True)


def test_sublists():
    cube = np.arange(24).reshape(2, 3, 4)
    assert_like_numpy(M, [0, 1], M, [1, 2])
    assert_like_numpy(M, (0, 1), M, np.array([1, 2]), [2, 0])
    assert_like_numpy(M, [30, 3])
    assert_like_numpy(M, [0, 0], [])
    assert_like_numpy(cube, [..., 1, 0])
    assert_like_numpy(cube, [0, ...], [..., 0])
    assert_like_numpy(3, [])
    np.testing.assert_array_equal(el.einsum(M, [999_999, 55_200], M, [55_200, 60]), (M @ M).T)


def test_scalars_lists_and_bytes():
    assert_like_numpy("", 2.5)
    assert_like_numpy(",", True, 2j)
    assert_like_numpy(",i", 2.0, np.float32([1, 2]))
    assert_like_numpy(",i", np.int8(2), np.int8([1, 2]))
    assert_like_numpy("ij,j", [[1, 2], [3, 4]], (1, 10))
    assert_like_numpy(b"ii", M)


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        ((), {}, ValueError, "give an equation"),
        (("i",), {}, ValueError, "give an equation"),
        ((b"\xff", M), {}, ValueError, "UTF-8"),
        ((M, [0, -1]), {}, ValueError, "negative"),
        ((M, [0, 10**6]), {}, ValueError, "range"),
        ((M, [0, 2**40]), {}, ValueError, "range"),
        ((M, [0, 1.5]), {}, TypeError, "list of integers"),
        ((M, "ij"), {}, TypeError, "list of integers"),
        (("i", ["a"]), {}, TypeError, "array of numbers"),
        (("", None), {}, TypeError, "NoneType"),
        (("i", np.array([1], object)), {}, TypeError, 'unsupported dtype "object"'),
        (("i", np.zeros(1, "M8[s]")), {}, TypeError, "unsupported dtype"),
        (("i", np.zeros(1, ml_dtypes.float8_e5m2)), {}, TypeError, "unsupported dtype"),
        (("ij", [[1], [1, 2]]), {}, ValueError, "inhomogeneous"),
        (("ij", M), {"dtype": "float31"}, TypeError, 'unsupported dtype "float31"'),
        (("ij", M), {"order": "Z"}, ValueError, "order"),
        (("ij", M), {"casting": "maybe"}, ValueError, "casting"),
        (("ij", M), {"optimize": "fastest"}, ValueError, "optimize"),
        (("ij", M), {"optimize": 1.5}, TypeError, "optimize"),
        (("ij", M), {"memory_limit": -1}, ValueError, "at least 0"),
        (("ij", M), {"memory_limit": float("nan")}, ValueError, "at least 0"),
        (("ij", M), {"memory_limit": "1"}, TypeError, "must be a number"),
        (("ij", M), {"out": [[0, 0], [0, 0]]}, TypeError, "NumPy array"),
        (("ij", M), {"out": np.zeros(4, int)}, ValueError, r"\(4,\), but .* \(2, 2\)"),
        (("ij", M), {"out": np.broadcast_to(0, (2, 2))}, ValueError, "read-only"),
        (("ij", M), {"colour": "red"}, TypeError, "colour"),
    ],
)
def test_bad_arguments(arguments, options, error, message):
    with pytest.raises(error, match=message):
        el.einsum(*arguments, **options)


def test_promotion():
    for dtypes in itertools.product(NUMPY_DTYPES, repeat=3):
        assert_like_numpy("i,i,i", *(np.ones(2, dtype) for dtype in dtypes))
    half = np.ones(2, "bfloat16")
    assert el.einsum("i,i", half, np.ones(2, "int8")).dtype == "bfloat16"
    assert el.einsum("i,i", half, np.ones(2, "float16")).dtype == "float32"


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("casting", ["no", "equiv", "safe", "same_kind", "unsafe"])
def test_dtype_and_casting(casting):
    for source, target in itertools.product(NUMPY_DTYPES, repeat=2):
        x = np.array([1.5, 2.75, 9]).astype(source)
        if np.can_cast(source, target, casting):
            assert_like_numpy("i,i", x, x, dtype=target, casting=casting)
        else:
            with pytest.raises(TypeError, match=f"from {source} to {target}"):
                el.einsum("i,i", x, x, dtype=target, casting=casting)


def test_operands_are_rounded_to_a_half_dtype_first():
    assert_like_numpy("i,i", [2049.0, 2048.0], [1, -1], dtype="float16", casting="unsafe")


def test_out():
    out = np.zeros((2, 2), int)
    assert el.einsum("ij,jk", M, M, out=out) is out
    np.testing.assert_array_equal(out, M @ M)

    hundreds = np.full(3, 100, np.int8)
    assert el.einsum("i,i", hundreds, hundreds, out=np.zeros((), np.int32)) == 30000
    assert el.einsum("i,i", hundreds, hundreds, out=np.zeros((), np.int32), dtype="int8") == 48

    narrow = np.zeros((2, 2), np.float32)
    with pytest.raises(TypeError, match="float64 to out's float32"):
        el.einsum("ij,jk", M * 1.0, M, out=narrow)
    el.einsum("ij,jk", M * 1.0, M, out=narrow, casting="same_kind")
    np.testing.assert_array_equal(narrow, M @ M)

    swapped = np.zeros((2, 2), ">i8")
    np.testing.assert_array_equal(el.einsum("ij,jk", M, M, out=swapped), M @ M)

    one_cell = np.lib.stride_tricks.as_strided(np.zeros(1), (3,), (0,))
    np.testing.assert_array_equal(el.einsum("i", np.ones(3), out=one_cell), 1)


def test_out_may_overlap_an_operand():
    m = M.copy()
    np.testing.assert_array_equal(el.einsum("ij,jk", m, m, out=m), [[7, 10], [15, 22]])
    np.testing.assert_array_equal(el.einsum("ji", m, out=m), [[7, 15], [10, 22]])
    np.testing.assert_array_equal(el.einsum("i->ii", m[0], out=m), [[7, 0], [0, 15]])
    line = np.arange(5)
    el.einsum("i", line[3::-1], out=line[1:])
    np.testing.assert_array_equal(line, [0, 3, 2, 1, 0])


def test_order():
    c = np.arange(6.0).reshape(2, 3)
    f = np.asfortranarray(c)
    for order, lhs, rhs, fortran in [
        ("K", f, f, False),
        ("C", f, f, False),
        ("F", c, c, True),
        ("A", f, f, True),
        ("A", f, c, False),
    ]:
        result = el.einsum("ij,kj", lhs, rhs, order=order)
        np.testing.assert_array_equal(result, c @ c.T)
        assert (result.flags.f_contiguous, result.flags.c_contiguous) == (fortran, not fortran)
        assert result.flags.writeable


def misaligned(values):
    array = np.zeros(values.nbytes + 1, np.uint8)[1:].view(values.dtype)
    array[...] = values
    return array


def test_any_memory_layout():
    values = np.array([1.0, 2.0, 3.0])
    record = np.zeros(3, [("z", "c16"), ("pad", "f8")])
    record["z"] = values
    frozen = np.frombuffer(values.tobytes())
    for x in (
        values[::-1].copy()[::-1],
        values.astype(">f8"),
        misaligned(values),
        record["z"],
        frozen,
    ):
        assert el.einsum("i,i", x[::-1], [1, 10, 100]) == 123


class Exporter:
    """Offers an array through DLPack alone."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class OldExporter(Exporter):
    def __dlpack__(self):
        return self.array.__dlpack__()


class LazilyNegated(Exporter):
    def resolve_neg(self):
        return Exporter(-self.array)


def test_dlpack():
    for dtype, exporter in itertools.product(NUMPY_DTYPES, (Exporter, OldExporter)):
        x = np.arange(12).reshape(3, 4).astype(dtype)[::-1, 1::2]
        np.testing.assert_array_equal(el.einsum("ji", exporter(x)), x.T, strict=True)
    assert el.einsum("", Exporter(np.array(2.0))) == 2
    assert el.einsum("i->", Exporter(np.ones(0))) == 0
    assert el.einsum("i->", Exporter(np.broadcast_to(2.0, 3))) == 6
    assert el.einsum("i->", Exporter(misaligned(np.ones(3)))) == 3
    assert el.einsum("i->", LazilyNegated(np.ones(3))) == -3


def test_views_share_memory_and_keep_it_alive():
    source = np.arange(6.0).reshape(2, 3).copy()
    assert np.shares_memory(el.transpose(Exporter(source)), source)
    assert not el.transpose(np.broadcast_to(source, (2, 2, 3))).flags.writeable
    view, alive = el.transpose(source, (1, 0)), weakref.ref(source)
    el.einsum("ij,ij", source, Exporter(source))
    del source
    assert alive() is not None
    assert view[2, 1] == 5
    del view
    gc.collect()
    assert alive() is None


def test_a_cached_plan_is_not_reused_for_another_call():
    x = np.arange(9).reshape(3, 3)
    for _ in range(2):
        for operand in (x, x.T, x[::-1], x.astype("f8"), x.astype("u8"), x[:2, :2]):
            assert_like_numpy("ij,jk", operand, operand)
            assert_like_numpy("ij,kj", operand, operand)
            assert_like_numpy("ij,jk", operand, operand, dtype=complex)


def check_many_shapes(first):
    for n in range(first, first + 1500):
        assert el.einsum("i,i", np.ones(n), np.ones(n)) == n


def test_threads_share_the_cache_while_it_evicts():
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check_many_shapes, [300, 300, 1000, 2000]))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_computes():
    x = np.ones((200, 200))
    el.einsum("ij,jk", x, x)
    if (child := os.fork()) == 0:
        os._exit(int(np.any(el.einsum("ij,kj", x, x) != 200)))
    assert os.waitpid(child, 0)[1] == 0
