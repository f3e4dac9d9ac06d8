"""One table of operations, each beside its NumPy meaning.

It drives the comparison with NumPy on both back ends and under many layouts, and the finite
differences. Inputs are float64 in (-1, 1), unless a case's `domain` maps them elsewhere.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from statistics import NormalDist

import numpy as np
from control_cases import CONTROL_CASES
from signal_cases import SIGNAL_CASES

import einloom as el


@dataclass
class Case:
    name: str
    shapes: list[str]
    build: Callable
    expect: Callable
    domain: Callable = lambda x: x


def positive(x):
    return x + 1.5


def complex_plane(x):
    return x + 1j * np.cos(7 * x)


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def ids(x, values, shape):
    return el.import_array(x.mesh, np.array(values, np.int32), shape)


def windows(x, size, stride, dilation=1):
    spans = np.lib.stride_tricks.sliding_window_view(x, (size - 1) * dilation + 1, axis=-1)
    return spans[..., ::stride, ::dilation]


def scattered(updates, indices, size):
    return np.stack([updates[np.array(indices) == i].sum(0) for i in range(size)])


def shifted(x, offset, wrap, axis=-1):
    source = np.arange(x.shape[axis]) - offset
    inside = wrap | ((source >= 0) & (source < x.shape[axis]))
    return np.moveaxis(np.moveaxis(np.roll(x, offset, axis), axis, -1) * inside, -1, axis)


def with_halos(x, before, after, wrap):
    line = np.pad(x.ravel(), (before, after), "wrap" if wrap else "constant")
    return windows(line, before + x.shape[1] + after, x.shape[1])


def falling(x, axis):
    return np.moveaxis(-np.sort(-x, axis), axis, -1)


def gelu(x):
    return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2


erf = np.vectorize(math.erf)

HOLOMORPHIC = {
    "negative": np.negative,
    "identity": np.copy,
    "square": np.square,
    "exp": np.exp,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "tanh": np.tanh,
    "abs": np.abs,
    "sign": np.sign,
    "real": np.real,
    "imag": np.imag,
    "conj": np.conj,
}
POSITIVE = {"sqrt": np.sqrt, "log": np.log, "reciprocal": np.reciprocal}
REAL = {
    "expm1": np.expm1,
    "log1p": np.log1p,
    "erf": erf,
    "floor": np.floor,
    "ceil": np.ceil,
    "round": np.round,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "relu": lambda x: np.maximum(x, 0),
    "squared_relu": lambda x: np.maximum(x, 0) ** 2,
    "leaky_relu": lambda x: np.maximum(x, 0.2 * x),
    "elu": lambda x: np.where(x > 0, x, np.expm1(x)),
    "selu": lambda x: 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * np.expm1(x)),
    "gelu": gelu,
    "swish": lambda x: x / (1 + np.exp(-x)),
    "softplus": lambda x: np.logaddexp(x, 0),
}
ARITHMETIC = {
    "add": np.add,
    "sub": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "pow": np.power,
}
ORDERED = {
    "maximum": np.maximum,
    "minimum": np.minimum,
    "mod": np.mod,
    "floordiv": np.floor_divide,
    "atan2": np.arctan2,
    "complex": lambda a, b: a + 1j * b,
    "less": np.less,
    "less_equal": np.less_equal,
    "greater": np.greater,
    "greater_equal": np.greater_equal,
    "equal": np.equal,
    "not_equal": np.not_equal,
}
REDUCTIONS = {"sum": np.sum, "mean": np.mean, "max": np.max, "min": np.min}

AB, ABC = "a:3,b:4", "a:3,b:4,c:5"


def unary(table, domain=Case.domain):
    suffix = "_complex" if domain is complex_plane else ""
    return [Case(name + suffix, [AB], getattr(el, name), f, domain) for name, f in table.items()]


def binary(table, domain=Case.domain):
    suffix = "_complex" if domain is complex_plane else ""
    shapes = [AB, "c:2,b:4"]
    return [
        Case(
            name + suffix, shapes, getattr(el, name), lambda x, y, f=f: f(x[..., None], y.T), domain
        )
        for name, f in table.items()
    ]


def reductions():
    for name, f in REDUCTIONS.items():
        op = getattr(el, f"reduce_{name}")
        yield Case(f"{name}_all", [ABC], op, f)
        yield Case(
            f"{name}_one", [ABC], lambda x, op=op: op(x, reduced_dim="b"), lambda x, f=f: f(x, 1)
        )
        yield Case(
            f"{name}_to",
            [ABC],
            lambda x, op=op: op(x, output_shape="c,b"),
            lambda x, f=f: f(x, 0).T,
        )


def reshapes():
    for shape in [
        "d:60",
        "a:12,c:5",
        "a:3,d:2,e:2,c:5",
        "c:4,a:15",
        "b:1,a:5,u:1,c:12",
        "c:3,a:4,b:5",
    ]:
        sizes = el.Shape(shape).to_integer_list
        yield Case(
            f"reshape_{shape}",
            [ABC],
            lambda x, s=shape: el.reshape(x, s),
            lambda x, s=sizes: x.reshape(s),
        )


def along_a_dimension():
    for wrap in (False, True):
        for offset in (-9, -2, 0, 1, 5):
            yield Case(
                f"shift_{offset}_{wrap}",
                ["a:2,b:5"],
                partial(el.shift, offset=offset, dim="b", wrap=wrap),
                partial(shifted, offset=offset, wrap=wrap),
            )
        yield Case(
            f"dynamic_shift_{wrap}",
            [AB],
            lambda x, w=wrap: el.dynamic_shift(x, ids(x, [1, -2, 7], "a:3"), "b", w),
            lambda x, w=wrap: np.stack([shifted(x[i], n, w) for i, n in enumerate([1, -2, 7])]),
        )
        for halo in (1, 2, 9):
            for function, after in [(el.halo_exchange, halo), (el.left_halo_exchange, 0)]:
                yield Case(
                    f"{function.__name__}_{halo}_{wrap}",
                    ["a:3,b:2"],
                    lambda x, f=function, n=halo, w=wrap: f(x, "a", "b", n, w),
                    partial(with_halos, before=halo, after=after, wrap=wrap),
                )
    for axis, dim in enumerate("abc"):
        sums = partial(np.cumsum, axis=axis)
        yield Case(f"cumsum_{dim}", [ABC], partial(el.cumsum, dim=dim), sums)
        yield Case(
            f"cumsum_{dim}_exclusive_reverse",
            [ABC],
            partial(el.cumsum, dim=dim, exclusive=True, reverse=True),
            lambda x, axis=axis, sums=sums: x.sum(axis, keepdims=True) - sums(x),
        )
        yield Case(
            f"top_k_{dim}",
            [ABC],
            lambda x, dim=dim: el.top_k(x, dim, "d:3")[0],
            lambda x, axis=axis: falling(x, axis)[..., :3],
        )
    for name, f in REDUCTIONS.items():
        yield Case(
            f"pool_{name}",
            ["a:9,b:2"],
            partial(
                el.pool_tensor_1d,
                pool_dim="a",
                reduce_fn=getattr(el, f"reduce_{name}"),
                pool_size=3,
            ),
            lambda x, f=f: f(x.reshape(3, 3, 2), 1),
        )


LABELS = [2, 0, 3]
CASES = [
    *unary(HOLOMORPHIC | REAL),
    *unary(POSITIVE | {"rsqrt": lambda x: x**-0.5}, positive),
    *unary(HOLOMORPHIC | POSITIVE, complex_plane),
    *binary(ARITHMETIC, positive),
    *binary(ARITHMETIC, complex_plane),
    *binary(ORDERED),
    *reductions(),
    *reshapes(),
    *along_a_dimension(),
    Case("cumsum_complex", [AB], lambda x: el.cumsum(x, "b"), lambda x: x.cumsum(1), complex_plane),
    Case(
        "top_k_positions",
        [AB],
        lambda x: el.top_k(x, "b", "b:4")[1],
        lambda x: np.argsort(-x, 1),
    ),
    Case("top_1", [AB], lambda x: el.top_1(x, "a")[0], lambda x: x.max(0)),
    Case(
        "nth_largest",
        [ABC],
        lambda x: el.nth_largest_element(x, 1, "c"),
        lambda x: falling(x, 2)[..., 1],
    ),
    Case(
        "nth_smallest",
        [ABC],
        lambda x: el.nth_smallest_element(x, 2, "b"),
        lambda x: np.sort(x, 1)[:, 2],
    ),
    Case(
        "split_equal",
        [AB],
        lambda x: el.multiply(*el.split(x, "b", 2)),
        lambda x: x[:, :2] * x[:, 2:],
    ),
    Case(
        "split_sizes",
        [ABC],
        lambda x: el.concat(el.split(x, "c", [1, 0, 2, 2])[2::-1], "c"),
        lambda x: x[..., [1, 2, 0]],
    ),
    Case(
        "stack",
        [AB, "b:4,a:3", AB],
        lambda *xs: el.stack(xs, "c", -2),
        lambda x, y, z: np.stack([x, y.T, z], -2),
    ),
    Case(
        "unstack",
        [ABC],
        lambda x: el.sub(*el.unstack(x, "b")[::3]),
        lambda x: x[:, 0] - x[:, 3],
    ),
    Case("reduce_first", [ABC], lambda x: el.reduce_first(x, "b"), lambda x: x[:, 0]),
    Case("stride", [ABC], lambda x: el.stride_tensor_1d(x, "b"), lambda x: x[:, ::2]),
    Case("anonymize", [AB], el.anonymize, np.copy),
    Case(
        "replace_dimensions",
        [ABC],
        lambda x: el.replace_dimensions(x, "a,b", el.combined_dimension(x.shape[:2])),
        lambda x: x.reshape(12, 5),
    ),
    Case("add_n", [AB, "b:4", AB], lambda *xs: el.add_n(xs), lambda x, y, z: x + y + z),
    Case(
        "logic",
        [AB, AB],
        lambda x, y: el.logical_or(el.logical_and(x > 0, y > 0), el.logical_not(x > y)),
        lambda x, y: (x > 0) & (y > 0) | ~(x > y),
    ),
    Case("is_nan", [AB], lambda x: el.is_nan(el.sqrt(x)), lambda x: x < 0),
    Case("is_finite", [AB], lambda x: el.is_finite(1 / el.relu(x)), lambda x: x > 0),
    Case("all", [AB], lambda x: el.reduce_all(x < 0.6, reduced_dim="a"), lambda x: x.max(0) < 0.6),
    Case("any", [AB], lambda x: el.reduce_any(x > 0.6, reduced_dim="a"), lambda x: x.max(0) > 0.6),
    Case("dropout_off", [AB], lambda x: el.dropout(x, False, rate=0.5), np.copy),
    Case(
        "sample_cold", [AB], lambda x: el.sample_with_temperature(x, "b", 0), lambda x: x.argmax(1)
    ),
    Case(
        "scatter_add_complex",
        [AB],
        lambda x: el.scatter_add(x, ids(x, [4, 0, 4], "a:3"), "c:5"),
        lambda x: scattered(x, [4, 0, 4], 5),
        complex_plane,
    ),
    *(Case(*row) for row in CONTROL_CASES + SIGNAL_CASES),
    Case(
        "erfinv",
        [AB],
        el.erfinv,
        np.vectorize(lambda y: NormalDist().inv_cdf((y + 1) / 2) / math.sqrt(2)),
    ),
    Case("numbers", [AB], *[lambda x: (2 - x) / 3 + 2**x * x**2 + x**3 - x**4 + (x + 2) ** -1] * 2),
    Case(
        "where", [AB, "b:4"], lambda x, y: el.where(x > 0, x, y), lambda x, y: np.where(x > 0, x, y)
    ),
    Case("cast", [AB], lambda x: el.cast(x, "complex128") * 1j, lambda x: x * 1j),
    Case("softmax", [ABC], lambda x: el.softmax(x, "b"), lambda x: softmax(x, 1)),
    Case("log_softmax", [ABC], lambda x: el.log_softmax(x, "a"), lambda x: np.log(softmax(x, 0))),
    Case(
        "logsumexp",
        [AB],
        lambda x: el.reduce_logsumexp(x, "b", 0.5),
        lambda x: np.log(np.exp(x).sum(1) + np.exp(0.5)),
    ),
    Case("argmax", [ABC], lambda x: el.argmax(x, "b"), lambda x: x.argmax(1)),
    Case("matmul", [AB, "b:4,c:5"], el.matmul, np.matmul),
    Case("matmul_complex", [AB, "b:4,c:5"], el.matmul, np.matmul, complex_plane),
    Case("einsum_one", [ABC], lambda x: el.einsum([x], "c,a"), lambda x: x.sum(1).T),
    Case(
        "einsum_outer",
        ["a:3", "b:4"],
        lambda *xs: el.einsum(xs, "b,a"),
        lambda x, y: np.outer(y, x),
    ),
    Case(
        "einsum_lonely", [AB, "b:4,c:5"], lambda *xs: el.einsum(xs, "a"), lambda x, y: x @ y.sum(1)
    ),
    Case(
        "einsum_three",
        [AB, "b:4,c:5", "c:5,a:3,d:2"],
        lambda *xs: el.einsum(xs, reduced_dims="b,c"),
        lambda *xs: np.einsum("ab,bc,cad->ad", *xs),
    ),
    Case("transpose", [ABC], lambda x: el.transpose(x, "c,a,b"), lambda x: x.transpose(2, 0, 1)),
    Case(
        "broadcast", [AB], lambda x: el.broadcast(x, "b,c:2,a"), lambda x: np.stack([x.T, x.T], 1)
    ),
    Case("rename", [AB], lambda x: el.rename_dimension(x, "a", "c"), np.copy),
    Case("slice", [ABC], lambda x: el.slice(x, 1, 3, "c"), lambda x: x[..., 1:4]),
    Case(
        "pad",
        [AB],
        lambda x: el.pad(x, [4, 1], "b", value=7),
        lambda x: np.pad(x, [(0, 0), (4, 1)], constant_values=7),
    ),
    Case(
        "concat",
        [AB, "b:1,a:3", "a:3,b:0", "a:3,b:2"],
        lambda *xs: el.concat(xs, "b"),
        lambda w, x, y, z: np.hstack([w, x.T, y, z]),
    ),
    Case(
        "window",
        ["a:2,b:11"],
        lambda x: el.sliding_window(x, "b", "c:4", 2),
        lambda x: windows(x, 4, 2),
    ),
    Case(
        "window_gaps",
        ["b:13"],
        lambda x: el.sliding_window(x, "b", "c:2", 4),
        lambda x: windows(x, 2, 4),
    ),
    Case(
        "window_dilated",
        ["b:13"],
        lambda x: el.sliding_window(x, "b", "c:3", 2, 3),
        lambda x: windows(x, 3, 2, 3),
    ),
    Case(
        "gather",
        [AB],
        lambda x: el.gather(x, ids(x, [2, 0, 2, 1, 2], "c:5"), "a"),
        lambda x: x[[2, 0, 2, 1, 2]],
    ),
    Case(
        "gather_in_step",
        [AB],
        lambda x: el.gather(x, ids(x, LABELS, "a:3"), "b"),
        lambda x: x[range(3), LABELS],
    ),
    Case(
        "gather_outside",
        ["a:3"],
        lambda x: el.gather(x, ids(x, [-1, 1, 3], "a:3"), "a"),
        lambda x: x * [0, 1, 0],
    ),
    Case(
        "scatter_add",
        [AB],
        lambda x: el.scatter_add(x, ids(x, [4, 0, 4], "a:3"), "c:5"),
        lambda x: scattered(x, [4, 0, 4], 5),
    ),
    Case(
        "one_hot",
        ["b:4"],
        lambda x: x * el.one_hot(ids(x, LABELS, "a:3"), "b:4"),
        lambda x: x * np.eye(4)[LABELS],
    ),
    Case(
        "indices",
        [AB],
        lambda x: x * el.indices(x.mesh, AB),
        lambda x: x[..., None] * np.indices((3, 4)).transpose(1, 2, 0),
    ),
    Case(
        "cross_entropy",
        [AB],
        lambda x: el.layers.softmax_cross_entropy_with_logits(x, ids(x, LABELS, "a:3"), "b"),
        lambda x: -np.log(softmax(x, 1))[range(3), LABELS],
    ),
    Case(
        "cross_entropy_soft",
        [AB, AB],
        lambda x, p: el.layers.softmax_cross_entropy_with_logits(x, p, "b", z_loss=0.1),
        lambda x, p: 0.1 * np.log(np.exp(x).sum(1)) ** 2 - (p * np.log(softmax(x, 1))).sum(1),
    ),
    Case(
        "sigmoid_cross_entropy",
        [AB, AB],
        el.layers.sigmoid_cross_entropy_with_logits,
        lambda x, p: np.logaddexp(x, 0) - x * p,
    ),
]
