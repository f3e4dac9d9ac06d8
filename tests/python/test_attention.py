"""Fused attention against its composition, NumPy and finite differences."""

import numpy as np
import pytest
from graph_tools import compile_at_random, new_mesh, stored

import einloom as el

SIZES = {"batch": 3, "length": 45, "memory_length": 53, "heads": 3, "group": 2, "d_k": 7}
SIZES |= {"d_v": 35, "soft": 9, "out": 2}
PLAIN = {
    "q": "batch length heads d_k",
    "k": "batch memory_length heads d_k",
    "v": "batch memory_length heads d_v",
}
BEFORE = {"logits_mixing": "heads soft", "logits_summed_dims": ["heads"]}
TALKING = BEFORE | {"weights_mixing": "soft out", "weights_summed_dims": ["soft"]}
TALKING |= {"v": "batch out memory_length d_v"}
IDS = {"query_sequence_id": "batch length", "memory_sequence_id": "batch memory_length"}
# Strings are the dimensions of tensors.
CASES = {
    "plain": {"scale": 0.3},
    "causal": {"causal": True},
    "offsets": {"causal": True, "query_offset": "batch"},
    "packed": IDS | {"causal": True},
    "window": {"window": (-3, 5)},
    "positions": {
        "window": (-1, 0),
        "query_position": "length",
        "memory_position": "memory_length",
    },
    "grouped": {"q": "group d_k batch heads length", "v": "d_v memory_length batch"},
    "one_channel_name": {"v": "batch memory_length heads d_k", "causal": True},
    "bias": {"bias": "heads length memory_length", "causal": True},
    "key_bias": {"bias": "memory_length batch"},
    "dropout": {"dropout_rate": 0.3, "causal": True},
    "shared_dropout": {"dropout_rate": 0.5, "dropout_broadcast_dims": ["length"]},
    "talking": TALKING | {"causal": True, "scale": 0.5},
    "talking_all": TALKING | IDS | {"bias": "soft memory_length length", "dropout_rate": 0.2},
    "talking_groups": TALKING
    | {"q": "batch length group heads d_k", "logits_mixing": "group heads soft"},
    "talking_one_name": TALKING | {"weights_mixing": "soft heads", "v": PLAIN["v"]},
    "before_only": BEFORE | {"v": "batch memory_length soft d_v", "dropout_rate": 0.1},
    "after_only": {"weights_mixing": "heads out", "weights_summed_dims": ["heads"]}
    | {"v": TALKING["v"]},
}


def build(case, dtype="float32", fused=True, sizes=SIZES, order=1):
    """The arguments' arrays, and the result followed by its gradients."""
    random = np.random.default_rng(0)
    mesh = new_mesh()
    arguments, arrays, floats = PLAIN | CASES[case], {}, []
    for name, dims in arguments.items():
        if not isinstance(dims, str):
            continue
        shape = [(dim, sizes[dim]) for dim in dims.split()]
        extents = [size for _, size in shape]
        if name.endswith(("_id", "_position")):
            highest = 4 if name.startswith("query") else 3  # Some queries see nothing.
            arrays[name] = np.sort(random.integers(0, highest, extents))
        elif name == "query_offset":
            arrays[name] = np.array([-40, 0, 8])
        else:  # Exact in every type.
            arrays[name] = random.integers(-32, 33, extents).astype(np.float32) / 32
        arguments[name] = stored(mesh, arrays[name], shape)
        if arrays[name].dtype == np.float32:
            arguments[name] = el.cast(arguments[name], dtype)
            floats.append(arguments[name])
    y = el.layers.attention(**arguments, key_dim="d_k", fused=fused)
    assert ("attention" in mesh.graph.to_string) == fused
    slopes = [y]
    for _ in range(order):
        loss = el.add_n([el.reduce_sum(el.sin(el.to_float(x) + 1)) for x in slopes])
        slopes = el.gradients([loss], floats)
    return arrays, [el.to_float(x) for x in [y, *slopes]]


def evaluate(outputs, **options):
    return el.Runtime(outputs[0].graph, **options).compile(outputs)()


def assert_close(actual, expected, tolerance):
    for a, e in zip(actual, expected, strict=True):
        np.testing.assert_allclose(a, e, rtol=0, atol=tolerance * np.abs(e).max(), equal_nan=False)


@pytest.mark.parametrize("case", CASES)
def test_matches_the_composition_under_any_layout(case):
    expected = evaluate(build(case, "float64", fused=False)[1])
    outputs = build(case)[1]
    assert_close(evaluate(outputs), expected, 2e-5)
    random = np.random.default_rng(len(case))
    for _ in range(3):
        assert_close(compile_at_random(random, outputs, list(SIZES))[1](), expected, 2e-5)


@pytest.mark.parametrize("case", ["causal", "grouped", "talking_all"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("bfloat16", 2e-2), ("float16", 3e-3)])
def test_half_types(case, dtype, tolerance):
    expected = evaluate(build(case, "float64", fused=False)[1])
    assert_close(evaluate(build(case, dtype)[1]), expected, tolerance)


@pytest.mark.parametrize("case", ["offsets", "grouped", "talking_all"])
def test_reference_back_end_and_second_gradients(case):
    sizes = SIZES | {"length": 9, "memory_length": 10, "d_v": 3}
    for order in (1, 2):
        expected = evaluate(build(case, "float64", False, sizes, order)[1])
        outputs = build(case, sizes=sizes, order=order)[1]
        assert_close(evaluate(outputs, device="reference"), expected, 1e-4)
        assert_close(evaluate(outputs), expected, 1e-4)


@pytest.mark.parametrize("case", ["window", "packed"])
def test_long_memories(case):
    sizes = SIZES | {"batch": 1, "heads": 1, "length": 1100, "memory_length": 1090}
    expected = evaluate(build(case, "float64", False, sizes)[1])
    assert_close(evaluate(build(case, sizes=sizes)[1]), expected, 2e-5)


def test_matches_numpy_and_finite_differences():
    def formula(q, k, v, logits_mixing, weights_mixing):
        logits = np.einsum("bihc,bjhc,hs->bsij", q, k, logits_mixing, optimize=True) * 0.5
        terms = np.where(np.tri(*logits.shape[2:], dtype=bool), np.exp(logits), 0)
        weights = terms / terms.sum(-1, keepdims=True)
        return np.einsum("bsij,su,bujc->biuc", weights, weights_mixing, v, optimize=True)

    arrays, outputs = build("talking")
    arrays = {name: x.astype(np.float64) for name, x in arrays.items()}
    y, *slopes = evaluate(outputs)
    assert_close([y], [formula(**arrays)], 1e-5)
    for (name, x), slope in zip(arrays.items(), slopes, strict=True):
        step = np.random.default_rng(1).normal(0, 1e-6, x.shape)
        up, down = (np.sin(formula(**arrays | {name: x + s}) + 1).sum() for s in (step, -step))
        assert (slope * step).sum() == pytest.approx((up - down) / 2, rel=1e-3)


def test_a_window_needs_no_square_of_the_length():
    mesh, length = new_mesh(), 200_000  # All the logits would take 160 GB.
    values = np.arange(length, dtype=np.float32)[:, None] % 1000
    v = stored(mesh, values, [("memory_length", length), ("d", 1)])
    q = el.zeros(mesh, [("length", length), ("d", 1)])
    y = el.layers.attention(q, v, v, causal=True, window=(-1, 7))
    y, slope = evaluate([y, *el.gradients([y], [v])])
    np.testing.assert_array_equal(y[1:], (values[1:] + values[:-1]) / 2)
    np.testing.assert_array_equal(slope[1:-1], 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"memory_length_dim": "nope"}, 'must have dimension "nope"'),
        ({"dropout_rate": 1.0}, "dropout_rate is 1"),
        ({"window": (2, 1)}, "is empty"),
        ({"logits_summed_dims": ["heads"]}, "has no matrix"),
    ],
)
def test_bad_arguments(options, message):
    mesh = new_mesh()
    q, k = (el.zeros(mesh, f"heads:2,{length}:9,d:4") for length in ("length", "memory_length"))
    with pytest.raises(ValueError, match=message):
        el.layers.attention(q, k, k, **options)
