"""How each library computes a case: operands placed beforehand, a fresh C-ordered result each call.

Products of int8 are summed into int32. An engine returns None for a case that it cannot compute.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np
from einsum_cases import Case

# The call to time, and how to read its result as a NumPy array.
Prepared = tuple[Callable[[], Any], Callable[[Any], np.ndarray]] | None
BLAS_TYPES = ("float32", "float64", "complex64", "complex128")


def _einloom(case: Case, operands: list[np.ndarray]) -> Prepared:
    import einloom as el

    options = {"dtype": np.int32} if case["dtype"] == "int8" else {}
    return partial(el.einsum, case["equation"], *operands, **options), np.asarray


def _numpy(case: Case, operands: list[np.ndarray]) -> Prepared:
    # Without `optimize` NumPy does at best a few billion products a second, and cannot win.
    if case["dtype"] not in BLAS_TYPES or math.prod(case["sizes"].values()) > 1e8:
        return None
    call = partial(np.einsum, case["equation"], *operands)
    if call().flags.c_contiguous:
        return call, np.asarray
    return lambda: np.ascontiguousarray(call()), np.asarray


def _numpy_optimized(case: Case, operands: list[np.ndarray]) -> Prepared:
    if case["dtype"] not in BLAS_TYPES:
        return None
    call = partial(np.einsum, case["equation"], *operands, optimize=True)
    return lambda: np.asarray(call(), order="C"), np.asarray


def to_tensors(operands: list[np.ndarray]) -> list[Any]:
    """PyTorch's tensors over the same memory."""
    import torch

    if operands[0].dtype == ml_dtypes.bfloat16:
        return [torch.from_numpy(x.view(np.int16)).view(torch.bfloat16) for x in operands]
    return [torch.from_numpy(x) for x in operands]


def read_tensor(result: Any) -> np.ndarray:
    """The other way."""
    import torch

    if result.dtype == torch.bfloat16:
        return result.cpu().view(torch.int16).numpy().view(ml_dtypes.bfloat16)
    return result.cpu().numpy()


def torch_call(case: Case, tensors: list[Any], compiled: bool) -> Callable[[], Any] | None:
    """PyTorch's call, wherever the tensors lie."""
    import torch

    equation = case["equation"]

    def compute(*inputs: Any) -> Any:
        if case["dtype"] == "int8":
            return torch._int_mm(inputs[0], inputs[1] if equation == "ij,jk->ik" else inputs[1].T)
        return torch.einsum(equation, *inputs).contiguous()

    if case["dtype"] == "int8" and equation not in ("ij,jk->ik", "ij,kj->ik"):
        return None
    if compiled:
        torch.compiler.reset()
    return partial(torch.compile(compute, dynamic=False) if compiled else compute, *tensors)


def _torch(case: Case, operands: list[np.ndarray], compiled: bool = False) -> Prepared:
    call = torch_call(case, to_tensors(operands), compiled)
    return call and (call, read_tensor)


def jax_call(case: Case, operands: list[np.ndarray]) -> Callable[[], Any]:
    """JAX's call on its default device, which doesn't wait for the result."""
    import jax

    jax.config.update("jax_enable_x64", case["dtype"] in ("float64", "complex128"))
    wide = np.int32 if case["dtype"] == "int8" else None
    einsum = partial(
        jax.numpy.einsum, case["equation"], precision="highest", preferred_element_type=wide
    )
    return partial(jax.jit(einsum), *map(jax.device_put, operands))


def _jax(case: Case, operands: list[np.ndarray]) -> Prepared:
    call = jax_call(case, operands)
    return lambda: call().block_until_ready(), np.asarray


def _tensorflow(case: Case, operands: list[np.ndarray]) -> Prepared:
    import tensorflow as tf

    if case["dtype"] == "int8":
        return None
    return partial(tf.einsum, case["equation"], *map(tf.constant, operands)), np.asarray


def _tblis(case: Case, operands: list[np.ndarray]) -> Prepared:
    import pytblis

    if case["dtype"] not in BLAS_TYPES:
        return None
    call = partial(pytblis.einsum, case["equation"], *operands, order="C")
    return lambda: pytblis.ascontiguousarray(call()), np.asarray


ENGINES: dict[str, Callable[[Case, list[np.ndarray]], Prepared]] = {
    "einloom": _einloom,
    "numpy": _numpy,
    "numpy-optimized": _numpy_optimized,
    "torch": _torch,
    "torch-compiled": partial(_torch, compiled=True),
    "jax": _jax,
    "tensorflow": _tensorflow,
    "pytblis": _tblis,
}
