"""What a case of the sweep is, and the inputs that all engines give it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from math import prod
from types import SimpleNamespace

import numpy as np

FLOATS = ("float16", "bfloat16", "float32", "float64")
WIDE = ("float32", "float64")  # The types that have complex counterparts.
ONCE = ("float32",)  # For a case without floats.
MESH_SHAPE = "rows:2,cols:2"
LAYOUT = (
    "a:rows,b:cols,line:rows,line:cols,batch:rows,heads:cols,d_ff:cols,experts:cols,out:cols,"
    "units:cols,x:rows,y:cols"
)

# fmt: off
SIZES = {
    #                 tiny   odd   large
    "a":             (8,     131,  1000),
    "b":             (24,    257,  2048),
    "line":          (192,   33667, 2048000),
    "c":             (4,     67,   96),
    "batch":         (2,     3,    8),
    "length":        (8,     37,   192),
    "memory_length": (8,     37,   192),
    "d_model":       (16,    52,   256),
    "d_ff":          (32,    101,  512),
    "heads":         (2,     3,    4),
    "d_kv":          (8,     17,   64),
    "time":          (4,     11,   48),
    "units":         (8,     29,   128),
    "height":        (8,     19,   48),
    "width":         (8,     23,   48),
    "depth":         (4,     7,    6),
    "side":          (4,     9,    16),
    "across":        (4,     5,    16),
    "channels":      (4,     13,   32),
    "out":           (4,     11,   32),
    "x":             (4,     15,   64),
    "y":             (4,     21,   96),
    "z":             (8,     27,   128),
}
# fmt: on
SHAPES = ("tiny", "odd", "large")


@dataclass
class Case:
    """An operation as each engine spells it: a function of the inputs `t` and of the module.

    `t.x` is an input, `t.n.a` the size of a dimension and `t.dim("a")` the dimension. Einloom's
    trainable variables, oldest first, are PyTorch's `t.weights(...)`. A case that returns nothing
    updates them. A case's name starts with the public name that it times.
    """

    einloom: Callable
    torch: Callable
    types: tuple[str, ...] = FLOATS
    compared: bool = True  # Random numbers differ between the engines.
    has_ties: bool = False  # In a half type, the engines may choose different equal elements.


@cache
def _pool():
    return np.random.default_rng(0).uniform(-0.99, 0.99, 5 << 20).astype("float32")


def noise(shape, seed):
    """Uniform between -0.99 and 0.99."""
    start = seed * 4099 % (1 << 19)
    return _pool()[start : start + prod(shape)].reshape(shape)


def weight_values(shape, number):
    """A layer's variable, scaled so that a square matrix keeps its input's size."""
    return noise(shape, 1000 + number) * np.float32(prod(shape) ** -0.25)


def _below(limit):
    return lambda u, n: ((u.astype("float64") / 1.9801 + 0.5) * getattr(n, limit)).astype("int64")


def _plain(u, n):
    return u


# For each input, its dimensions and a function of noise and of the sizes.
INPUTS = {
    "x": ("a b", lambda u, n: 3 * u),
    "y": ("a b", lambda u, n: 3 * u),
    "unit": ("a b", _plain),
    "positive": ("a b", lambda u, n: u + 1.5),
    "chance": ("a b", lambda u, n: u / 2 + 0.5),
    "z": ("a b", lambda u, n: u + 1j * u[::-1]),
    "mask": ("a b", lambda u, n: u > 0),
    "other_mask": ("a b", lambda u, n: u > 0),
    # Only the last element differs, so that no engine can stop early.
    "rare": ("a b", lambda u, n: np.arange(u.size).reshape(u.shape) == u.size - 1),
    "common": ("a b", lambda u, n: np.arange(u.size).reshape(u.shape) < u.size - 1),
    "row": ("b", _plain),
    "column": ("a", _plain),
    "matrix": ("b c", _plain),
    "line": ("line", _plain),
    "row_ids": ("a", _below("a")),
    "labels": ("a", _below("b")),
    "column_ids": ("a b", _below("b")),
    "line_ids": ("line", _below("line")),
    "bin_ids": ("line", _below("b")),
    "tokens": ("batch length", _below("b")),
    "text": ("batch length d_model", _plain),
    "memory": ("batch memory_length d_model", _plain),
    "q": ("batch heads length d_kv", _plain),
    "k": ("batch heads memory_length d_kv", _plain),
    "v": ("batch heads memory_length d_kv", _plain),
    "bias": ("heads length memory_length", _plain),
    "series": ("batch time d_model", _plain),
    "image": ("batch height width channels", _plain),
    "filter": ("3 3 channels out", lambda u, n: u / 8),
    "adjoint_filter": ("3 3 out channels", lambda u, n: u / 8),
    "depthwise_filter": ("3 3 1 channels", _plain),
    "volume": ("batch depth side across channels", _plain),
    "field": ("x y z", lambda u, n: u + 1j * u[::-1]),
    "real_field": ("x y z", _plain),
}


@cache
def sizes_of(shape):
    """The sizes of the dimensions, as attributes."""
    return SimpleNamespace(**{name: row[SHAPES.index(shape)] for name, row in SIZES.items()})


def dimensions(names, sizes):
    """Pairs of a name and a size. A number stands for a dimension of that size."""
    return [
        (f"tap{i}", int(name)) if name.isdigit() else (name, getattr(sizes, name))
        for i, name in enumerate(names.split())
    ]


def input_values(name, shape):
    """An input's values, with floats in float32."""
    names, function = INPUTS[name]
    sizes = sizes_of(shape)
    extents = [size for _, size in dimensions(names, sizes)]
    return function(noise(extents, list(INPUTS).index(name)), sizes)


def type_of(kind, dtype):
    """The name of the type of an input of NumPy's `kind`, when floats are `dtype`."""
    complex_type = "complex128" if dtype == "float64" else "complex64"
    return {"f": dtype, "c": complex_type, "b": "bool", "i": "int64"}[kind]
