"""Operations along a dimension, at the sizes and types that choose each kernel."""

import ml_dtypes
import numpy as np
import pytest
from graph_tools import new_mesh, stored

import einloom as el

ORDERED = ["bool", "int8", "uint16", "int32", "uint32", "int64", "uint64", "float16", "float32"]
ORDERED += ["float64", ml_dtypes.bfloat16]
WIDE = ["float32", "float64", "int32", "int64"]


def each_layout(outputs, names="abv"):
    for layout in ["", *(f"{name}:all" for name in names)]:
        yield el.Runtime(outputs[0].graph, "all:3", layout).run(outputs)


def small_integers(shape, dtype, seed=0):
    return np.random.default_rng(seed).integers(-5, 6, shape).astype(dtype)


def check_top_k(array, k, order):
    x = stored(new_mesh(), array, zip("av", array.shape, strict=True))
    turned = stored(x.mesh, array.T, x.shape[::-1])
    outputs = [*el.top_k(x, "v", ("k", k)), el.top_k(turned, "v", ("k", k))[1]]
    nth = el.nth_largest_element(x, max(k - 1, 0), "v")
    chosen = el.one_hot(el.import_array(x.mesh, order[:, max(k - 1, 0)], x.shape[:1]), x.shape[1])
    (slope,) = el.gradients([nth], [x])
    outputs += [nth, el.reduce_all(el.equal(chosen, chosen if slope is None else slope))]
    for values, positions, others, nth, follows_ties in each_layout(outputs, "v"):
        np.testing.assert_array_equal(nth, array[range(len(array)), order[:, max(k - 1, 0)]])
        assert follows_ties
        np.testing.assert_array_equal(positions, order[:, :k].astype("int32"), strict=True)
        np.testing.assert_array_equal(others, positions)
        np.testing.assert_array_equal(values, np.take_along_axis(array, positions, 1), strict=True)


@pytest.mark.parametrize("dtype", WIDE)
@pytest.mark.parametrize(
    "size,k", [(1, 1), (5, 0), (33, 2), (100, 100), (999, 40), (3001, 700), (140_003, 9)]
)
def test_top_k_of_random_sorted_and_tied_rows(size, k, dtype):
    noise = np.random.default_rng(size).normal(size=size) * 1e6
    rows = [noise, np.sort(noise), -np.sort(noise), noise // 2e6, 0 * noise]
    array = np.array(rows).astype(dtype)
    check_top_k(array, k, np.argsort(-array, kind="stable"))


@pytest.mark.parametrize("dtype", ORDERED)
def test_order_reaches_the_ends_of_every_type(dtype):
    if np.dtype(dtype).kind in "iu":
        ends = [np.iinfo(dtype).min, np.iinfo(dtype).max]
    else:
        ends = [0, 1] if dtype == "bool" else [-np.inf, np.inf]
    array = np.array([[ends[0], 1, ends[1], ends[0], ends[1]]], dtype)
    check_top_k(array, 5, np.array([[1, 2, 4, 0, 3] if dtype == "bool" else [2, 4, 1, 0, 3]]))
    x = stored(new_mesh(), array[0], "v:5")
    assert el.nth_smallest_element(x, 1, "v").numpy() == ends[0]
    assert el.nth_smallest_element(x, 2, "v").numpy() == 1


@pytest.mark.parametrize("repeats", [1, 200])
def test_nan_is_largest_and_zeros_tie(repeats):
    row = np.tile(np.float32([-0.0, -np.nan, 0.0, np.inf, np.nan, -np.inf, -0.0]), repeats)
    order = np.argsort(np.tile([2, 0, 2, 1, 0, 3, 2], repeats), kind="stable")
    for k in (2, len(row)):
        check_top_k(row[None], k, order[None])


@pytest.mark.parametrize("dtype", WIDE)
@pytest.mark.parametrize("shape", [(0, 2), (3, 0), (37, 45), (3, 5000), (530_001, 1)])
def test_cumsum_along_rows_and_columns(shape, dtype):
    array = small_integers(shape, dtype)
    x = stored(new_mesh(), array, zip("ab", shape, strict=True))
    outputs, expected = [], []
    for axis, dim in enumerate("ab"):
        forward = array.cumsum(axis, dtype)
        backward = np.flip(np.flip(array, axis).cumsum(axis, dtype), axis)
        outputs += [el.cumsum(x, dim, e, r) for r in (False, True) for e in (False, True)]
        expected += [forward, forward - array, backward, backward - array]
    for results in each_layout(outputs, "ab"):
        for actual, wanted in zip(results, expected, strict=True):
            np.testing.assert_array_equal(actual, wanted, strict=True)


def test_cumsum_is_accurate_and_keeps_types():
    mesh = new_mesh()
    tenths = el.cumsum(el.constant(mesh, 0.1, "a:1000000"), "a").numpy()
    np.testing.assert_allclose(tenths, np.arange(1, 1_000_001) * 0.1, rtol=1e-7)
    assert el.cumsum(el.ones(mesh, "a:600", "bfloat16"), "a").numpy()[-1] == 600
    assert el.cumsum(el.ones(mesh, "a:300", "bool"), "a").numpy()[-1] == 300
    assert el.cumsum(el.ones(mesh, "a:300", "int8"), "a").numpy()[-1] == np.int8(44)
    late = np.float32([1] * 20 + [np.inf, 1, np.nan, 1])
    np.testing.assert_array_equal(el.cumsum(stored(mesh, late, "a:24"), "a").numpy(), late.cumsum())


def check_indexing(count, size, width, dtype, index_type="int32", per_column=False):
    random = np.random.default_rng(count)
    ids = random.integers(-1, size + 1, (count, width if per_column else 1))
    updates, table = small_integers((count, width), dtype), small_integers((size, width), dtype, 1)
    if np.dtype(dtype).kind == "c":
        updates, table = updates * (1 + 2j), table * (1 + 2j)
    place = (np.where(ids < 0, size, ids), np.arange(width))
    sums = np.zeros((size + 1, width), dtype)
    np.add.at(sums, place, updates)
    picked = np.vstack([table, np.zeros((1, width), dtype)])[place]

    mesh = new_mesh()
    a, b, v = ("a", count), ("b", width), ("v", size)
    i = stored(
        mesh, (ids if per_column else ids[:, 0]).astype(index_type), [a, b][: 1 + per_column]
    )
    u, t = stored(mesh, updates, [a, b]), stored(mesh, table, [v, b])
    outputs = [el.scatter_add(u, i, v, "v,b"), el.gather(t, i, "v", "a,b")]
    outputs += [el.scatter_add(u, i, v, "b,v"), el.gather(t, i, "v", "b,a")]
    outputs += [el.scatter_add(stored(mesh, updates.T, [b, a]), i, v, "v,b")]
    expected = [sums[:-1], picked, sums[:-1].T, picked.T, sums[:-1]]
    for results in each_layout(outputs):
        for actual, wanted in zip(results, expected, strict=True):
            np.testing.assert_array_equal(actual, wanted, strict=True)


@pytest.mark.parametrize("per_column", [False, True])
@pytest.mark.parametrize(
    "count,size,width",
    [
        (0, 3, 2),
        (3, 0, 2),
        (50, 9, 300),
        (700, 300, 37),
        (500, 2, 1100),
        (600, 70_000, 3),
        (200_000, 50, 1),
        (70_000, 500, 2),
        (90_000, 200_003, 1),
    ],
)
def test_indexing_of_few_many_wide_and_sparse_rows(count, size, width, per_column):
    check_indexing(count, size, width, "float32", per_column=per_column)


@pytest.mark.parametrize("dtype", [*ORDERED, "complex64", "complex128"])
def test_indexing_in_every_type(dtype):
    check_indexing(500, 40, 17, dtype, "int64")
    check_indexing(500, 40, 1, dtype, "int8")


@pytest.mark.parametrize("layout", ["v:rows", "v:rows,v:cols", "a:rows,v:cols", "v:rows,b:cols"])
@pytest.mark.parametrize("order", ["v,b", "b,v"])
def test_one_gather_reads_the_even_parts_of_a_table(layout, order):
    table = small_integers((12, 5), "float32")
    ids = np.arange(-2, 14)
    mesh = new_mesh()
    t = stored(mesh, *((table, "v:12,b:5") if order == "v,b" else (table.T, "b:5,v:12")))
    y = el.gather(t, el.placeholder(mesh, "ids", "a:16", "int64"), "v", "a,b")
    program = el.Runtime(mesh.graph, "rows:2,cols:3", layout).compile([y])
    assert "add" not in program.listing()
    np.testing.assert_array_equal(program(ids=ids)[0], np.pad(table, [(2, 2), (0, 0)]))


@pytest.mark.parametrize("size,is_summed", [(3, True), (1000, False)])
def test_a_sparse_gradient_is_not_all_reduced(size, is_summed):
    mesh = new_mesh()
    ids, slopes = np.arange(20) % 3, small_integers((20, 4), "float32")
    table = el.get_variable(mesh, "table", f"v:{size},b:4")
    y = el.gather(table, stored(mesh, ids, "a:20"), "v", "a,b")
    gradients = el.gradients([y], [table], [stored(mesh, slopes, y.shape)])
    program = el.Runtime(mesh.graph, "all:3", "a:all").compile(gradients)
    assert ("all-reduce" in program.explain()) == is_summed
    expected = np.zeros((size, 4), "float32")
    np.add.at(expected, ids, slopes)
    np.testing.assert_array_equal(program()[0], expected)


@pytest.mark.parametrize("width", [1, 3, 20])
def test_long_runs_of_one_index_are_summed_accurately(width):
    mesh = new_mesh()
    updates = stored(mesh, np.full((300_000, width), 0.1, "float32"), f"a:300000,b:{width}")
    sums = el.scatter_add(updates, el.ones(mesh, "a:300000", "int32"), "v:2").numpy()
    np.testing.assert_allclose(sums, [[0] * width, [30_000] * width], rtol=1e-6)
    halves = el.cast(updates, "float16")
    sums = el.scatter_add(halves, el.ones(mesh, "a:300000", "int32"), "v:2").numpy()
    assert np.all(sums[1] == np.float16(300_000 * float(np.float16(0.1))))


@pytest.mark.parametrize("shape", ["a:701,b:1,v:600", "a:9,b:53,v:700", "a:300,b:401,v:3"])
def test_loops_that_are_run_in_blocks_of_rows(shape):
    array = np.random.default_rng(0).normal(size=el.Shape(shape).to_integer_list).astype("float32")
    x = stored(new_mesh(), array, shape)
    y = el.softmax(x, "v")
    centred = el.sin(x) - el.reduce_mean(el.sin(x), reduced_dim="v")
    mixed = x * el.shift(el.reduce_max(x, reduced_dim="v"), 1, "a", True)
    terms = np.exp(array.astype("float64"))
    softmax = terms / terms.sum(2, keepdims=True)
    deviations = np.sin(array) - np.sin(array).mean(2, keepdims=True)
    cases = [
        (y, softmax),
        (*el.gradients([y], [x], [x]), softmax * (array - (softmax * array).sum(2, keepdims=True))),
        (centred, deviations),
        (el.reduce_max(centred * y, reduced_dim="a"), (deviations * softmax).max(0)),
        (mixed, array * np.roll(array.max(2, keepdims=True), 1, 0)),
        (el.argmax(x, "v"), array.argmax(2)),
    ]
    for chosen in [cases, *([case] for case in cases)]:
        outputs, expected = zip(*chosen, strict=True)
        for results in each_layout(outputs, "v"):
            for actual, wanted in zip(results, expected, strict=True):
                np.testing.assert_allclose(actual, wanted, rtol=1e-5, atol=2e-6)

    runtime = el.Runtime(x.graph)
    runtime.run([], [el.assign(x, y)])
    np.testing.assert_allclose(runtime.run([x])[0], softmax, rtol=1e-5)


@pytest.mark.parametrize("shape", ["a:701,v:600", "a:64,b:53,v:70", "a:40001,v:9"])
@pytest.mark.parametrize("dtype", ["int32", "float64", "float16"])
def test_blocks_of_rows_with_totals_over_the_rows(shape, dtype, tmp_path):
    array = small_integers(el.Shape(shape).to_integer_list, dtype)
    x = stored(new_mesh(), array, shape)
    below = x - el.reduce_max(x, reduced_dim="v")
    columns = el.reduce_sum(x * el.sign(below), output_shape="v")
    outputs = [columns, el.reduce_min(below), below * 2, below * el.reduce_max(x, output_shape="v")]
    gaps = array - array.max(-1, keepdims=True)
    rows = tuple(range(array.ndim - 1))
    sums = (array * np.sign(gaps)).sum(rows, dtype="float64").astype(dtype)
    expected = [sums, gaps.min(), gaps * 2, gaps * array.max(rows)]
    for count in range(1, 5):
        profiled = el.Runtime(x.graph, profile=tmp_path / "trace.json").run(outputs[:count])
        for results in [profiled, *each_layout(outputs[:count], "av")]:
            for actual, wanted in zip(results, expected[:count], strict=True):
                np.testing.assert_array_equal(actual, wanted)


def test_processors_share_one_product_of_feeds():
    mesh = new_mesh()
    x, w = el.placeholder(mesh, "x", "a:7,b:5"), el.placeholder(mesh, "w", "b:5,v:11")
    runtime = el.Runtime(mesh.graph, "rows:2,cols:3", "a:rows,v:cols")
    program = runtime.compile([el.einsum([x, w], "a,v")])
    assert program.listing().count("einsum") == 1
    left, right = small_integers((7, 5), "float32"), small_integers((5, 11), "float32", 1)
    np.testing.assert_array_equal(program(x=left, w=right)[0], left @ right)


def test_processors_share_one_loop_over_a_feed():
    x = el.placeholder(new_mesh(), "x", "a:7,v:11")
    y = 2 * x + el.range(x.mesh, "v:11")
    program = el.Runtime(x.graph, "rows:2,cols:3", "a:rows,v:cols").compile([-x])
    assert program.listing().count("loop") == 1
    stacked = el.stack([x, el.placeholder(x.mesh, "y", x.shape)], "c")
    program = el.Runtime(x.graph, "rows:2,cols:3", "a:rows,v:cols").compile([stacked])
    assert program.listing().count("loop") == 2
    array = small_integers((7, 11), "float32")
    program = el.Runtime(x.graph, "rows:2,cols:3", "a:rows,v:cols").compile(
        [y, el.pad(x, (1, 2), "v")]
    )
    np.testing.assert_array_equal(program(x=array)[0], 2 * array + np.arange(11))
    np.testing.assert_array_equal(program(x=array)[1], np.pad(array, [(0, 0), (1, 2)]))


@pytest.mark.parametrize("dtype", ["float16", ml_dtypes.bfloat16])
def test_half_types_round_after_each_function(dtype):
    """On every bit pattern, and a length that leaves blocks of each size."""
    array = np.resize(np.arange(1 << 16, dtype="uint16"), (1 << 16) + 347).view(dtype)
    x = stored(new_mesh(), array, [("v", array.size)])
    y = stored(x.mesh, array[::-1], x.shape)
    wide = (
        np.random.default_rng(0).integers(1 << 32, size=array.size, dtype="uint32").view("float32")
    )
    outputs = [el.abs(x * x - y) / y + x, -x, el.cast(stored(x.mesh, wide, x.shape), dtype)]
    with np.errstate(all="ignore"):
        expected = [
            abs(array * array - array[::-1]) / array[::-1] + array,
            -array,
            wide.astype(dtype),
        ]
        for actual, wanted in zip(el.Runtime(x.graph).run(outputs), expected, strict=True):
            np.testing.assert_array_equal(actual.astype("float32"), wanted.astype("float32"))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["sum", "max", "min"])
def test_reductions_of_columns_and_short_rows(name, dtype):
    for shape, axis in [((131, 2501), 0), ((999, 2), 1), ((999, 3), 1), ((999, 4), 1)]:
        array = small_integers(shape, dtype)
        array[9, 1] = array[100, -1] = np.nan
        x = stored(new_mesh(), array, zip("ab", shape, strict=True))
        actual = getattr(el, f"reduce_{name}")(x, reduced_dim="ab"[axis]).numpy()
        np.testing.assert_array_equal(actual, getattr(np, name)(array, axis))


@pytest.mark.parametrize("dtype", ["float32", "int64", "complex64", "bool"])
def test_one_hot_of_long_rows(dtype):
    labels = np.array([[299, -1, 0], [300, 7, 7]])
    y = el.one_hot(stored(new_mesh(), labels, "a:2,b:3"), "v:300", 2, dtype=dtype)
    expected = (2 * (labels[..., None] == np.arange(300))).astype(dtype)
    for (actual,) in each_layout([y]):
        np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("dtype", ["float16", ml_dtypes.bfloat16])
def test_long_dot_products_and_scatters_of_half_types(dtype):
    array = small_integers((37, 1531), dtype)
    wide = array.astype("float32")
    labels = np.arange(37) % 6 - 1
    x = stored(new_mesh(), array, "a:37,v:1531")
    sums = el.scatter_add(x, stored(x.mesh, labels, "a:37"), "b:4")
    outputs = [el.matmul(x, el.reduce_first(x, "a")), el.einsum([x, x], "a"), sums]
    outputs += el.gradients([sums], [x], [sums])
    hot = (labels[:, None] == np.arange(4)).astype("float32")
    expected = [wide @ wide[0], (wide * wide).sum(1), hot.T @ wide, hot @ hot.T @ wide]
    for results in each_layout(outputs):
        for actual, wanted in zip(results, expected, strict=True):
            np.testing.assert_array_equal(actual, wanted.astype(dtype), strict=True)


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_one_hot_ignores_indices_that_would_wrap_into_range(dtype):
    labels = np.array([1, 2**32 + 1, -(2**32) + 1]).astype(dtype)
    y = el.one_hot(stored(new_mesh(), labels, "a:3"), "v:2")
    assert y.numpy().tolist() == [[0, 1], [0, 0], [0, 0]]
