import numpy as np
import pytest
from einloom.test_utils import NumpyConverter

import einloom as el

RANDOM = np.random.default_rng(0)


def test_arrays_go_in_and_come_out():
    converter = el.test_utils.NumpyConverter()
    array = np.arange(6).reshape(2, 3)
    x = converter.convert_np_array_to_mtf_tensor(array)
    assert (x.shape, x.dtype, x.graph) == (el.Shape("dim0:2,dim1:3"), np.int32, converter.graph)
    for tensor in [x, el.constant(converter.mesh, array, x.shape, "int32")]:
        np.testing.assert_array_equal(converter.convert_mtf_tensor_to_np_array(tensor), array)

    y = converter.convert_np_array_to_mtf_tensor(array / 4, ["batch", "length"], np.float32)
    assert (y.shape, y.dtype) == (el.Shape("batch:2,length:3"), np.float32)
    with pytest.raises(ValueError, match="1 names for an array of shape"):
        converter.convert_np_array_to_mtf_tensor(array, ["batch"])


def test_a_variable_has_its_first_value():
    converter = NumpyConverter()
    w = el.get_variable(converter.mesh, "w", "a:2,b:3", initializer=el.initializers.zeros())
    np.testing.assert_array_equal(converter.convert_mtf_tensor_to_np_array(w), np.zeros((2, 3)))


@pytest.mark.parametrize("pool_size", [1, 2, 3, 6])
def test_strides_and_first_entries(pool_size):
    converter = NumpyConverter()
    array = RANDOM.integers(100, size=(2, 3, 6, 5))
    x = converter.convert_np_array_to_mtf_tensor(array)
    strided = el.stride_tensor_1d(x, pool_dim=x.shape.dims[2], pool_size=pool_size)
    first = el.reduce_first(x, reduced_dim=x.shape.dims[2])
    fetch = converter.convert_mtf_tensor_to_np_array
    np.testing.assert_array_equal(fetch(strided), array[:, :, ::pool_size])
    np.testing.assert_array_equal(fetch(first), array[:, :, 0])


@pytest.mark.parametrize("name", ["mean", "max", "min"])
def test_pooling(name):
    converter = NumpyConverter()
    array = RANDOM.normal(size=(2, 3, 4, 5))
    x = converter.convert_np_array_to_mtf_tensor(array, dtype="float32")
    pooled = el.pool_tensor_1d(x, pool_dim=x.shape[2], reduce_fn=getattr(el, f"reduce_{name}"))
    expected = getattr(np, name)([array[:, :, 0::2], array[:, :, 1::2]], axis=0)
    np.testing.assert_allclose(
        converter.convert_mtf_tensor_to_np_array(pooled), expected, atol=1e-6
    )
