"""A wide number that is just beside a tie of a half type must not be rounded onto the tie first."""

import ml_dtypes
import numpy as np
import pytest
from graph_tools import new_mesh, stored

import einloom as el


def conversions(values, dtype):
    """By a cast, alone, within a loop and on the reference back end, by a feed and by einsum."""
    mesh, shape = new_mesh(), [("i", len(values))]
    x = stored(mesh, values, shape)
    outputs = [el.cast(x, dtype), el.cast(x * 1, dtype) * 1]
    yield from el.Runtime(mesh.graph).run(outputs)
    yield from el.Runtime(mesh.graph, device="reference").run(outputs[:1])
    if values.dtype.kind != "c":
        yield from el.Runtime(mesh.graph).run([el.placeholder(mesh, "x", shape, dtype)], x=values)
        yield el.einsum("i,->i", values, np.ones((), dtype), dtype=dtype, casting="unsafe")


@pytest.mark.parametrize("source", ["float64", "complex128"])
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_floats_round_once(source, dtype):
    infinity = int(np.array(np.inf, dtype).view(np.uint16))
    bits = np.r_[0:300, 300:infinity:97, infinity - 1].astype(np.uint16)
    low, high = bits.view(dtype).astype(float), (bits + 1).view(dtype).astype(float)
    ties = low + (np.append(high[:-1], 2 * low[-1] - float((bits - 1).view(dtype)[-1])) - low) / 2
    values = np.r_[np.nextafter(ties, 0), ties, np.nextafter(ties, np.inf), 5e-324, 1e300]
    expected = np.r_[low, np.where(bits % 2, high, low), high, 0, np.inf]
    values, expected = np.r_[values, -values, np.nan], np.r_[expected, -expected, np.nan]
    for result in conversions(values.astype(source), dtype):
        np.testing.assert_array_equal(result.astype(float), expected)
    assert (
        el.constant(new_mesh(), np.nextafter(ties[400], np.inf), dtype=dtype).numpy() == high[400]
    )


@pytest.mark.parametrize("source", ["int32", "uint32", "int64", "uint64"])
def test_integers_round_once(source):
    limits = np.iinfo(source)
    # Each odd number is a tie, since bfloat16 has eight bits.
    pairs = [
        (sign * ((tie << shift) + side), sign * ((tie + side) << shift))
        for tie in (257, 259, 511)
        for shift in range(1, 56)
        for side in (-1, 1)
        for sign in (-1, 1)
    ]
    pairs += [(limits.min, limits.min), (limits.max, limits.max + 1)]
    values, expected = zip(*(p for p in pairs if limits.min <= p[0] <= limits.max), strict=True)
    for result in conversions(np.array(values, source), ml_dtypes.bfloat16):
        np.testing.assert_array_equal(result.astype(float), np.array(expected, float))
