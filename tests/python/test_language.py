"""Types, corner values and errors of the named operations."""

import ml_dtypes
import numpy as np
import pytest
from graph_tools import new_mesh, stored

import einloom as el


@pytest.fixture
def mesh():
    return new_mesh()


def run(x, mesh_shape="all:2", layout="i:all"):
    return el.Runtime(x.graph, mesh_shape, layout).run([x])[0]


def test_uneven_and_empty_shards(mesh):
    x = stored(mesh, np.float32([1, 2, 3, 4, 10]), "i:5")
    for mesh_shape in ("all:2", "all:8"):
        assert run(el.reduce_mean(x), mesh_shape) == 4
        assert run(el.reduce_max(-x), mesh_shape) == -1
        assert run(el.argmax(-x, "i"), mesh_shape) == 0


def test_partial_sums_are_combined_before_anything_nonlinear(mesh):
    x = stored(mesh, np.float32([1, 2, 3, 4]), "i:4")
    assert run(el.reduce_sum(x) + 100) == 110
    assert run(el.cast(el.reduce_sum(x / 4), "int32")) == 2
    assert run(el.reduce_max(x) + el.reduce_max(-x)) == 3


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float16])
def test_half_types_round_once_across_processors(mesh, dtype):
    # Each half of the sum, 2049 or -2048, is one more than either type holds.
    x = stored(mesh, np.array([2048, 1, -2048, 0], dtype), "i:4")
    for total in (el.reduce_sum(x), el.einsum([x, el.ones_like(x)], [])):
        assert (run(total).dtype, run(total)) == (dtype, 1)


def test_renaming_across_mesh_axes_moves_the_data(mesh):
    values = np.arange(7)
    x = el.rename_dimension(stored(mesh, values, "a:7"), "a", "b")
    np.testing.assert_array_equal(run(x + 0, "rows:2,cols:2", "a:rows,b:cols"), values)


def test_dimensions_of_size_zero(mesh):
    a, b = el.ones(mesh, "m:2,i:0"), el.ones(mesh, "i:0,n:3")
    np.testing.assert_array_equal(run(el.matmul(a, b)), np.zeros((2, 3)))
    assert run(el.reshape(a, "x:0,y:5")).shape == (0, 5)
    assert run(el.gradients([el.matmul(a, b)], [a])[0]).shape == (2, 0)
    assert run(el.reduce_max(a)) == -np.inf


def test_a_fully_masked_row_gives_zeros_and_finite_gradients(mesh):
    scores = el.zeros(mesh, "row:2,i:2")
    mask = el.import_array(mesh, np.array([[1, 1], [0, 0]], bool), "row:2,i:2")
    weights = el.softmax(el.where(mask, scores, -np.inf), "i")
    y = el.einsum([weights, el.constant(mesh, [3, 7], "i:2")], "row")
    np.testing.assert_array_equal(run(y), [5, 0])
    np.testing.assert_array_equal(run(el.gradients([y], [scores])[0]), [[-1, 1], [0, 0]])


def test_nan_propagates(mesh):
    x = stored(mesh, np.float32([1, 5, np.nan, 7]), "i:4")
    assert np.isnan([run(el.reduce_max(x)), run(el.reduce_min(x)), run(el.relu(x))[2]]).all()
    assert run(el.argmax(x, "i")) == 2


def test_gradient_conventions(mesh):
    x = stored(mesh, np.float32([3, 1, 3, 0]), "i:4")
    np.testing.assert_array_equal(run(el.gradients([el.reduce_max(x)], [x])[0]), [0.5, 0, 0.5, 0])
    np.testing.assert_array_equal(run(el.gradients([el.relu(x)], [x])[0]), [1, 1, 1, 0])
    np.testing.assert_array_equal(run(el.gradients([x * x], [x], [x])[0]), [18, 2, 18, 0])
    assert el.gradients([el.stop_gradient(x)], [x]) == [None]
    a = el.constant(mesh, 1, dtype="complex64")
    assert run(el.gradients([el.real(a * (3 + 4j))], [a])[0]) == 3 - 4j


@pytest.mark.parametrize(
    ("a", "b", "result"),
    [
        ("bfloat16", 0.1, "bfloat16"),
        ("float32", np.float64(2), "float32"),
        ("int8", 3, "int8"),
        ("int64", 0.5, "float32"),
        ("bool", 2, "int32"),
        ("float64", 1j, "complex128"),
        ("int32", "float16", "float16"),
        ("uint8", "int8", "int16"),
        ("float16", "bfloat16", "float32"),
    ],
)
def test_promotion(mesh, a, b, result):
    x = el.ones(mesh, "i:2", a)
    other = el.ones(mesh, [], b) if isinstance(b, str) else b
    assert (x * other).dtype == (other * x).dtype == (x * other).numpy().dtype == result


def test_an_integer_beyond_64_bits_is_a_float(mesh):
    assert (el.ones(mesh, [], "float64") * -(10**30)).numpy() == -1e30
    assert (el.zeros(mesh, [], "uint64") + (2**64 - 1)).numpy() == 2**64 - 1


def test_the_slope_of_atan2_does_not_overflow_in_float16(mesh):
    y, x = (el.constant(mesh, value, dtype="float16") for value in (300, 400))
    slopes = [slope.numpy() for slope in el.gradients([el.atan2(y, x)], [y, x])]
    np.testing.assert_array_equal(slopes, np.float16([400 / 500**2, -300 / 500**2]))


@pytest.mark.parametrize(("function", "slope"), [(el.rsqrt, -(2**8)), (el.reciprocal, -(2**15))])
def test_a_steep_slope_times_a_small_gradient_fits_float16(mesh, function, slope):
    x, g = (el.constant(mesh, value, dtype="float16") for value in (2**-12, 2**-9))
    assert el.gradients([function(x)], [x], [g])[0].numpy() == slope


def test_float16_is_scaled_by_numbers_that_it_cannot_hold(mesh):
    x = el.constant(mesh, 1024, dtype="float16")
    assert [y.numpy() for y in (x / 2**20, x * 2**-30, 2**20 / x)] == [2**-10, 2**-20, 1024]
    assert (x / 2**20).dtype == "float16"


def test_a_new_name_may_come_with_its_size(mesh):
    x = el.ones(mesh, "a:2")
    for dim in "c", "c:2", el.Dimension("c", 2):
        assert el.rename_dimension(x, "a", dim).shape == el.Shape("c:2")
        assert el.stack([x, x], dim).shape == el.Shape("c:2,a:2")


def test_variable_types_are_values():
    types = el.VariableDType(activation_dtype="bfloat16")
    assert types != el.VariableDType()
    assert {types} == {el.VariableDType("float32", "float32", "bfloat16")}
    assert repr(types) == "VariableDType('float32', 'float32', 'bfloat16')"


def test_import_array_takes_a_snapshot(mesh):
    values = np.arange(6).reshape(2, 3)
    x = el.import_array(mesh, values.T[::-1], "a:3,b:2")
    values[:] = 0
    np.testing.assert_array_equal(x.numpy(), [[2, 5], [1, 4], [0, 3]])


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda x: x + el.ones(x.mesh, "a:1"), ValueError, r'"a" has size 2 in \(a:2,b:3\), but 1'),
        (lambda x: el.einsum([x, el.ones(x.mesh, "b:4")]), ValueError, '"b" has size 3'),
        (lambda x: el.einsum([x], "c:5"), ValueError, 'no operand has dimension "c"'),
        (lambda x: el.reduce_sum(x, reduced_dim="c"), ValueError, 'no dimension "c"'),
        (lambda x: el.reshape(x, "c:7"), ValueError, "6 elements"),
        (lambda x: el.transpose(x, "b"), ValueError, '"a"'),
        (lambda x: el.slice(x, 2, 2, "b"), ValueError, "don't fit"),
        (lambda x: el.gather(x, x, "a"), TypeError, "not integers"),
        (lambda x: x + el.ones(new_mesh(), []), ValueError, "another graph"),
        (lambda x: x + el.ones(el.Mesh(x.graph, "other"), []), ValueError, "replace_mesh"),
        (lambda x: x + np.ones(3), TypeError, "import_array"),
        (lambda x: el.cast(x, "int8") + 300, ValueError, "int8 can't hold the number 300"),
        (lambda x: el.constant(x.mesh, 300, dtype="int8"), ValueError, "hold the number 300"),
        (lambda x: el.constant(x.mesh, 1j), TypeError, r"hold the number 0\+1j"),
        (lambda x: el.one_hot(el.to_int32(x), "c:2", 0.9, 0, "int32"), ValueError, "number 0.9"),
        (lambda x: el.pad(el.to_int32(x), [1, 0], "a", value=1.5), ValueError, "number 1.5"),
        (lambda x: el.pad(el.cast(x, "uint8"), [0, 0], "a", value=-1), ValueError, "number -1"),
        (lambda x: el.pad(x, [1, 0], "a", value=1j), TypeError, "hold the number"),
        (lambda x: el.layers.lstm(el.to_int32(x), "a", ("u", 2)), TypeError, "Cast it"),
        (lambda x: el.layers.gru(el.to_int32(x), "a", ("u", 2)), TypeError, "Cast it"),
        (lambda x: el.assign(el.get_variable(x.mesh, "v", "", "int32"), 2.7), ValueError, "2.7"),
        (lambda x: el.get_variable(x.mesh, "v", "", "uint8", initializer=-1), ValueError, "-1"),
        (lambda x: el.get_variable(x.mesh, "v", "a:1", initializer=[1j]), TypeError, "imaginary"),
        (lambda x: el.random_uniform(x.mesh, "", 0, 129, "int8"), ValueError, "can't hold"),
        (lambda x: el.random_uniform(x.mesh, "", 0.5, 3, "int32"), ValueError, "can't hold"),
        (lambda x: el.random_uniform(x.mesh, "", 0, 2**60, "int64"), ValueError, r"2\^51"),
        (lambda x: el.random_uniform(x.mesh, "", 0, 1e5, "float16"), ValueError, "can't hold"),
        (lambda x: el.random_uniform(x.mesh, "", -3e38, 3e38), ValueError, "not a finite range"),
        (lambda x: el.rename_dimension(x, "a", "c:3"), ValueError, '"c"'),
        (lambda x: el.stack([x, x], "c:3"), ValueError, '"c"'),
        (lambda x: x.shape - "a:3", ValueError, "subtracting"),
        (lambda x: el.layers.dense(x, "c:3", activation=id), TypeError, "must return a tensor"),
        (
            lambda x: el.layers.dense(x, "a2:2", kernel_weights=el.ones(x.mesh, "a2:2")),
            ValueError,
            "kernel_weights",
        ),
        (
            lambda x: el.layers.dense(x, "c:2", kernel_weights=el.ones(x.mesh, "b:3,c:2,d:2")),
            ValueError,
            "kernel_weights",
        ),
        (
            lambda x: el.layers.conv2d(el.ones(x.mesh, "h:3,w:3,c:1", "uint8"), "c:1"),
            TypeError,
            "Cast it",
        ),
        (lambda x: el.Runtime(x.graph, 2**70, "auto"), ValueError, "processors"),
        (lambda x: el.cast(x, "float7"), TypeError, "float7"),
        (lambda x: el.assign(x, 1), ValueError, "not a variable"),
        (lambda x: el.zeros(x.mesh, "a:4294967296,b:4294967296"), ValueError, "4294967296"),
        (lambda x: el.import_array(x.mesh, np.ones(3), "a:2"), ValueError, r"\(3,\)"),
        (bool, TypeError, "no value"),
    ],
)
def test_misuse_names_its_cause(mesh, misuse, error, message):
    with pytest.raises(error, match=message):
        misuse(el.ones(mesh, "a:2,b:3"))


@pytest.mark.parametrize("draw", [el.random_uniform, el.random_normal, el.truncated_normal])
def test_random_bits_are_fresh_and_ignore_the_layout(mesh, draw):
    x = draw(mesh, "a:6,b:5")

    def two_calls(mesh_shape, layout, seed=7):
        program = el.Runtime(mesh.graph, mesh_shape, layout, seed).compile([x])
        return np.array([program()[0], program()[0]])

    expected = two_calls(None, None)
    assert len(np.unique([expected, two_calls(None, None, seed=8)])) == 120
    for mesh_shape, layout in [("x:2", "a:x"), ("x:3", "b:x"), ("x:2,y:2", "a:y,b:x")]:
        np.testing.assert_array_equal(two_calls(mesh_shape, layout), expected)


def test_random_distributions(mesh):
    shape = "i:200000"
    normal = el.random_normal(mesh, shape, 1, 2).numpy()
    assert (normal.mean(), normal.std()) == pytest.approx((1, 2), abs=0.02)
    truncated = el.truncated_normal(mesh, shape).numpy()
    assert (truncated.std(), abs(truncated).max()) == pytest.approx((0.8796, 2), abs=0.01)
    assert el.random_uniform(mesh, shape, dtype="bfloat16").numpy().max() < 1
    counts = np.bincount(el.random_uniform(mesh, shape, -2, 3, "int32").numpy() + 2)
    np.testing.assert_allclose(counts, [40000] * 5, rtol=0.02)
    assert len(np.unique(el.random_uniform(mesh, shape, -128, 128, "int8").numpy())) == 256


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
@pytest.mark.parametrize("size", [1, 5, 9, 16, 17, 100])
def test_a_chain_of_scalars_holds_in_every_lane(mesh, dtype, size):
    half = el.broadcast(stored(mesh, np.array(0.5, dtype), []), [("i", size)])
    y = el.sin(half + half) / 3 + el.range(mesh, ("i", size))
    np.testing.assert_allclose(y.numpy(), np.sin(1) / 3 + np.arange(size), rtol=1e-6)
    np.testing.assert_allclose(el.reduce_mean(el.sin(half + half)).numpy(), np.sin(1), rtol=1e-6)


def test_dense_stores_its_weights_as_slice_dtype():
    x = el.ones(el.Mesh(el.Graph(), "mesh"), "io:2")
    y = el.layers.dense(x, "out:3", master_dtype="bfloat16", slice_dtype="float64")
    assert y.dtype == "float32"
    assert [variable.dtype for variable in x.graph.all_variables] == ["float64", "float64"]
