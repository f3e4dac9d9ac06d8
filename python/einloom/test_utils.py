"""Moves arrays into and out of a graph, for tests of layers and models."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from einloom._core import Graph, Mesh, Tensor, import_array


class NumpyConverter:
    """A graph and a mesh, with conversions between their tensors and NumPy arrays."""

    def __init__(self) -> None:
        self.graph = Graph()
        self.mesh = Mesh(self.graph, "mtf_mesh")

    def convert_np_array_to_mtf_tensor(
        self, x: ArrayLike, dim_names: Sequence[str] | None = None, dtype: DTypeLike = "int32"
    ) -> Tensor:
        """A constant of type `dtype`. Its dimensions are by default dim0, dim1, ..."""
        array = np.asarray(x)
        names = dim_names or [f"dim{axis}" for axis in range(array.ndim)]
        if len(names) != array.ndim:
            raise ValueError(f"{len(names)} names for an array of shape {array.shape}")
        return import_array(self.mesh, array, list(zip(names, array.shape, strict=True)), dtype)

    def convert_mtf_tensor_to_np_array(self, x_mtf: Tensor) -> NDArray[Any]:
        """Computes a tensor, with variables at their first values."""
        return x_mtf.numpy()
