"""Corner values, costs and errors of the named operations."""

import numpy as np
import pytest
from graph_tools import new_mesh, stored

import einloom as el


def test_dropout_scales_what_it_keeps_and_its_gradient():
    x = stored(new_mesh(), np.full((200, 300), 3, "float32"), "a:200,b:300")
    y = el.dropout(x, True, rate=0.25)
    rows = el.dropout(x, True, keep_prob=0.5, noise_shape="a")
    whole = el.dropout(el.to_int32(x), True, rate=0.5)
    program = el.Runtime(x.graph).compile([y, *el.gradients([y], [x]), rows, whole])
    kept, slope, rows, whole = program()
    assert set(kept.flat) == {0, 4}
    assert (kept == 0).mean() == pytest.approx(0.25, abs=0.01)
    np.testing.assert_allclose(slope, kept / 3, rtol=1e-6)
    assert set(rows.flat) == {0, 6}
    assert (rows == rows[:, :1]).all()
    assert (set(whole.flat), whole.dtype) == ({0, 3}, np.int32)
    assert (program()[0] != kept).any()


def test_dropping_everything_gives_zeros():
    x = stored(new_mesh(), [np.inf, np.nan, 1], "a:3")
    np.testing.assert_array_equal(el.dropout(x, True, rate=1).numpy(), [0, 0, 0])


@pytest.mark.parametrize("temperature", [0.5, 1, 3])
def test_samples_follow_the_softmax(temperature):
    logits = np.float32([0, 1, -np.inf, 2, -1])
    x = el.broadcast(stored(new_mesh(), logits, "v:5"), "a:40000,v")
    counts = np.bincount(el.sample_with_temperature(x, "v", temperature).numpy())
    weights = np.exp(logits / temperature)
    np.testing.assert_allclose(counts / 40000, weights / weights.sum(), atol=0.01)
    assert counts[2] == 0


@pytest.mark.parametrize("wrap", [False, True])
@pytest.mark.parametrize(
    "offset", [np.int64(-(2**63)), np.int64(2**63 - 1), np.uint64(2**64 - 2), np.int8(-128)]
)
def test_shifts_by_extreme_offsets(offset, wrap):
    array = np.arange(1, 8)
    x = stored(new_mesh(), array, "a:7")
    expected = np.roll(array, int(offset) % 7) * wrap
    moved = el.dynamic_shift(x, stored(x.mesh, offset, []), "a", wrap)
    np.testing.assert_array_equal(moved.numpy(), expected)
    if offset.dtype.kind == "i":
        np.testing.assert_array_equal(el.shift(x, int(offset), "a", wrap).numpy(), expected)


def test_empty_dimensions_pass_through():
    x = el.zeros(new_mesh(), "a:0,b:2")
    assert el.unstack(x, "a") == []
    results = [el.shift(x, 1, "a", True), el.pool_tensor_1d(x, "a"), el.top_k(x, "b", "k:2")[0]]
    results += [el.halo_exchange(x, "a", "b", 0), el.stack(el.unstack(x, "b"), "b", 1)]
    assert {y.numpy().shape for y in [*results, *el.split(x, "a", 2)]} == {(0, 2)}


def test_the_gradient_of_many_parts_is_one_join():
    x = stored(new_mesh(), np.ones((500, 3)), "a:500,b:3")
    entries = el.unstack(x, "a")
    (slope,) = el.gradients([i * entry for i, entry in enumerate(entries) if i % 2], [x])
    assert x.graph.to_string.count("(a:500,b:3)") < 5
    np.testing.assert_array_equal(slope.numpy()[:, 0], [i % 2 * i for i in range(500)])


@pytest.mark.parametrize("size", [1, 2, 4, 6])
def test_pooling_takes_the_mean_by_default(size):
    array = np.arange(120, dtype="int8").reshape(2, 60) + 8
    pooled = el.pool_tensor_1d(stored(new_mesh(), array, "a:2,b:60"), "b", pool_size=size)
    np.testing.assert_array_equal(pooled.numpy(), array.reshape(2, -1, size).mean(2, "float32"))


def test_dimension_and_mesh_queries():
    layout, shape = "a:x,a:z,b:y", "x:2,y:3,z:2"
    assert [el.tensor_dim_to_mesh_dim_size(layout, shape, name) for name in "abc"] == [4, 3, 1]
    assert el.tensor_dim_to_size_per_split(layout, shape, "b:10") == 4
    assert el.pnum_to_processor_coordinates(shape, 9) == [1, 1, 1]
    assert el.processor_coordinates_to_pnum(shape, [1, 2, 0]) == 10
    assert el.pnum_to_group(shape, [1], 9) == 3
    assert el.processor_groups("x:2,y:3", [0]) == [[0, 3], [1, 4], [2, 5]]
    assert el.combined_dimension("a:2,b:3") == ("a", 6)
    assert el.combined_dimension("a:2,b:3", "c") == ("c", 6)
    assert el.anonymous_shape("a:2,b:3") == el.Shape("_anonymous_0:2,_anonymous_1:3")
    assert (el.mtf_abs, el.mtf_pow, el.mtf_range, el.mtf_slice) == (
        el.abs,
        el.pow,
        el.range,
        el.slice,
    )


def test_variable_dtypes():
    types = el.VariableDType("float64", activation_dtype="bfloat16")
    w = el.get_variable(new_mesh(), "w", "a:2", types)
    (kept,) = w.graph.all_variables
    assert (kept.dtype, w.dtype) == (types.slice_dtype, types.activation_dtype)
    assert types.slice_dtype == types.master_dtype == np.float64
    assert el.read_variable(kept) == el.read_variable(w) == w


WRONG_VALUES = {
    "equal parts": lambda x: el.split(x, "b", 3),
    "into 0 equal": lambda x: el.split(x, "b", 0),
    "don't add up": lambda x: el.split(x, "b", [1, 2]),
    "are negative": lambda x: el.split(x, "b", [5, -1]),
    "too many": lambda x: el.unstack(el.zeros(x.mesh, [("a", 2**40)]), "a"),
    "stack: the list": lambda x: el.stack([], "c"),
    "no axis 3": lambda x: el.stack([x], "c", 3),
    "different dimensions": lambda x: el.stack([x, el.reduce_first(x, "a")], "c"),
    '"a"': lambda x: el.stack([x, x], "a"),
    "is empty": lambda x: el.reduce_first(el.slice(x, 0, 0, "a"), "a"),
    "k is 5": lambda x: el.top_k(x, "b", "k:5"),
    "the limit is 2": lambda x: el.top_k(el.zeros(x.mesh, [("a", 2**31)]), "a", "k:1"),
    "n is 4": lambda x: el.nth_largest_element(x, 4, "b"),
    "n is -1": lambda x: el.nth_smallest_element(x, -1, "b"),
    "dynamic_shift": lambda x: el.dynamic_shift(x, el.range(x.mesh, "b:4"), "b", True),
    "halo_size is -1": lambda x: el.halo_exchange(x, "a", "b", -1),
    "4096 blocks": lambda x: el.left_halo_exchange(x, "a", "b", 2**62),
    "both dimensions": lambda x: el.halo_exchange(x, "a", "a", 1),
    "pool_size is 2": lambda x: el.pool_tensor_1d(x, "a"),
    "pool_size is 0": lambda x: el.stride_tensor_1d(x, "b", 0),
    "exactly one": lambda x: el.dropout(x, True),
    "rate is nan": lambda x: el.dropout(x, False, rate=np.nan),
    "keep_prob is 2": lambda x: el.dropout(x, True, 2),
    "temperature is -1": lambda x: el.sample_with_temperature(x, "b", -1),
    "not a variable": el.read_variable,
    "no processor 6": lambda x: el.pnum_to_processor_coordinates("x:6", 6),
    "no processor at": lambda x: el.processor_coordinates_to_pnum("x:6", [1, 1]),
    "no axis 1": lambda x: el.processor_groups("x:6", [1]),
}
WRONG_TYPES = {
    "no order": lambda x: el.top_k(x * 1j, "b", "k:1"),
    "not an integer": lambda x: el.dynamic_shift(x, el.reduce_sum(x), "b", True),
    "must return a tensor": lambda x: el.pool_tensor_1d(x, "b", lambda x, reduced_dim: None),
}


@pytest.mark.parametrize("message", WRONG_VALUES | WRONG_TYPES)
def test_bad_arguments_name_the_cause(message):
    with pytest.raises(ValueError if message in WRONG_VALUES else TypeError, match=message):
        (WRONG_VALUES | WRONG_TYPES)[message](el.zeros(new_mesh(), "a:3,b:4"))
