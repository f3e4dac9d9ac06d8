"""Each operation as Einloom, NumPy and PyTorch spell it.

A case gets `t`, whose attributes are the inputs, and `m`, the engine's module. Inputs have the
dimensions (a, b), with sizes `t.rows` and `t.columns`.
"""

from functools import cache

import numpy as np

K = 10


@cache
def make_input(name, rows, columns):
    """The array of an input, and its dimensions' names."""
    random = np.random.default_rng(sum(name.encode()))
    noise = random.uniform(-0.99, 0.99, (rows, columns)).astype("float32")
    makers = {
        "x": lambda: (3 * noise, "ab"),
        "y": lambda: (3 * noise, "ab"),
        "unit": lambda: (noise, "ab"),
        "p": lambda: (noise + 1.5, "ab"),
        "z": lambda: (noise + 1j * noise[::-1], "ab"),
        "mask": lambda: (noise > 0, "ab"),
        "other_mask": lambda: (noise > 0, "ab"),
        # Only the last element is true, so that no engine can stop early.
        "rare": lambda: (np.arange(noise.size).reshape(noise.shape) == noise.size - 1, "ab"),
        "line": lambda: (noise.ravel(), "a"),
        "row_ids": lambda: (random.integers(rows, size=rows), "a"),
        "labels": lambda: (random.integers(columns, size=rows), "a"),
        "column_ids": lambda: (random.integers(columns, size=noise.shape), "ab"),
        "line_ids": lambda: (random.integers(noise.size, size=noise.size), "a"),
        "bin_ids": lambda: (random.integers(columns, size=noise.size), "a"),
    }
    return makers[name]()


def same(name, inputs, numpy_name=None, torch_name=None):
    """A function that all three engines have, with these arguments."""

    def call(function):
        return lambda t, m: getattr(m, function)(*(getattr(t, i) for i in inputs.split()))

    numpy_call = None if numpy_name == "" else call(numpy_name or name)
    return {name: (call(name), numpy_call, call(torch_name or numpy_name or name))}


def activation(name, formula, torch_name=None, **options):
    def torch_call(t, m):
        return getattr(m.nn.functional, torch_name or name)(t.x, **options)

    return {name: (lambda t, m: getattr(m, name)(t.x), lambda t, m: formula(t.x), torch_call)}


def reduction(name, peer_name, source="x"):
    def case(dim, axis):
        def peer(t, m):
            return getattr(m, peer_name)(getattr(t, source), **axis)

        return lambda t, m: getattr(m, name)(getattr(t, source), reduced_dim=dim), peer, peer

    cases = {f"{name} rows": case("b", {"axis": 1}), f"{name} columns": case("a", {"axis": 0})}
    return cases if name == "argmax" else cases | {f"{name} all": case(None, {})}


def numpy_softmax(x, axis):
    terms = np.exp(x - x.max(axis, keepdims=True))
    return terms / terms.sum(axis, keepdims=True)


def numpy_logsumexp(x):
    peak = x.max(1)
    return np.log(np.exp(x - peak[:, None]).sum(1)) + peak


def numpy_top_k(x, k):
    best = np.argpartition(x, -k)[..., -k:]
    values = np.take_along_axis(x, best, -1)
    order = np.argsort(-values)
    return np.take_along_axis(values, order, -1), np.take_along_axis(best, order, -1)


def numpy_add_at(shape, index, updates):
    sums = np.zeros(shape, updates.dtype)
    np.add.at(sums, index, updates)
    return sums


def halos(t, m):
    return m.concatenate([m.roll(t.x[:, -2:], 1, 0), t.x, m.roll(t.x[:, :2], -1, 0)], 1)


def both(call):
    return call, call


RANDOM = np.random.default_rng(0)

PLAIN = ["negative", "abs", "sign", "square", "exp", "expm1", "sin", "cos", "tan", "tanh"]
CASES = {
    **{k: v for name in [*PLAIN, "floor", "ceil", "round"] for k, v in same(name, "x").items()},
    **same("sqrt", "p"),
    **same("log", "p"),
    **same("log1p", "p"),
    **same("reciprocal", "p"),
    **same("rsqrt", "p", ""),
    **same("erf", "x", ""),
    **same("erfinv", "unit", ""),
    **same("sigmoid", "x", ""),
    **same("is_nan", "x", "isnan"),
    **same("is_finite", "x", "isfinite"),
    **same("add", "x y"),
    **same("sub", "x y", "subtract"),
    **same("multiply", "x y"),
    **same("divide", "x p"),
    **same("floordiv", "x p", "floor_divide"),
    **same("mod", "x p", "remainder"),
    **same("pow", "p x", "power", "pow"),
    **same("maximum", "x y"),
    **same("minimum", "x y"),
    **same("atan2", "x y", "arctan2"),
    **same("less", "x y"),
    **same("equal", "x y", None, "eq"),
    **same("where", "mask x y"),
    **same("logical_and", "mask other_mask"),
    **same("logical_not", "mask"),
    **same("complex", "x y", ""),
    **same("conj", "z", None, "conj_physical"),
    "abs complex": same("abs", "z")["abs"],
    "multiply complex": same("multiply", "z z")["multiply"],
    "exp complex": same("exp", "z")["exp"],
    "real": (
        lambda t, m: m.real(t.z),
        lambda t, m: t.z.real.copy(),
        lambda t, m: t.z.real.contiguous(),
    ),
    "cast": (
        lambda t, m: m.cast(t.x, "float16"),
        lambda t, m: t.x.astype("float16"),
        lambda t, m: t.x.half(),
    ),
    "add_n": (lambda t, m: m.add_n([t.x, t.y, t.p]), *both(lambda t, m: t.x + t.y + t.p)),
    **activation("relu", lambda x: np.maximum(x, 0)),
    **activation("leaky_relu", lambda x: np.maximum(x, 0.2 * x), negative_slope=0.2),
    **activation("elu", lambda x: np.where(x > 0, x, np.expm1(x))),
    **activation("selu", lambda x: 1.050701 * np.where(x > 0, x, 1.673263 * np.expm1(x))),
    **activation(
        "gelu", lambda x: x / (1 + np.exp(-x * (1.595769 + 0.0713548 * x * x))), approximate="tanh"
    ),
    **activation("swish", lambda x: x / (1 + np.exp(-x)), "silu"),
    **activation("softplus", lambda x: np.log1p(np.exp(x))),
    **reduction("reduce_sum", "sum"),
    **reduction("reduce_mean", "mean"),
    **reduction("reduce_max", "amax"),
    **reduction("reduce_min", "amin"),
    **reduction("reduce_any", "any", "rare"),
    **reduction("argmax", "argmax"),
    "softmax rows": (
        lambda t, m: m.softmax(t.x, "b"),
        lambda t, m: numpy_softmax(t.x, 1),
        lambda t, m: t.x.softmax(1),
    ),
    "softmax columns": (
        lambda t, m: m.softmax(t.x, "a"),
        lambda t, m: numpy_softmax(t.x, 0),
        lambda t, m: t.x.softmax(0),
    ),
    "log_softmax": (
        lambda t, m: m.log_softmax(t.x, "b"),
        lambda t, m: t.x - numpy_logsumexp(t.x)[:, None],
        lambda t, m: t.x.log_softmax(1),
    ),
    "reduce_logsumexp": (
        lambda t, m: m.reduce_logsumexp(t.x, "b"),
        lambda t, m: numpy_logsumexp(t.x),
        lambda t, m: t.x.logsumexp(1),
    ),
    "cumsum rows": (lambda t, m: m.cumsum(t.x, "b"), *both(lambda t, m: t.x.cumsum(1))),
    "cumsum columns": (lambda t, m: m.cumsum(t.x, "a"), *both(lambda t, m: t.x.cumsum(0))),
    "cumsum line": (lambda t, m: m.cumsum(t.line, "a"), *both(lambda t, m: t.line.cumsum(0))),
    "top_k rows": (
        lambda t, m: m.top_k(t.x, "b", ("k", K)),
        lambda t, m: numpy_top_k(t.x, K),
        lambda t, m: t.x.topk(K),
    ),
    "top_k columns": (
        lambda t, m: m.top_k(t.x, "a", ("k", K)),
        lambda t, m: numpy_top_k(t.x.T, K),
        lambda t, m: t.x.T.topk(K),
    ),
    "top_k line": (
        lambda t, m: m.top_k(t.line, "a", ("k", K)),
        lambda t, m: numpy_top_k(t.line, K),
        lambda t, m: t.line.topk(K),
    ),
    "top_k half": (
        lambda t, m: m.top_k(t.x, "b", ("k", t.columns // 2)),
        lambda t, m: numpy_top_k(t.x, t.columns // 2),
        lambda t, m: t.x.topk(t.columns // 2),
    ),
    "nth_largest_element": (
        lambda t, m: m.nth_largest_element(t.x, K, "b"),
        lambda t, m: m.partition(t.x, -K - 1)[:, -K - 1],
        lambda t, m: t.x.topk(K + 1)[0][:, K],
    ),
    "median": (
        lambda t, m: m.nth_smallest_element(t.x, t.columns // 2, "b"),
        lambda t, m: m.partition(t.x, t.columns // 2)[:, t.columns // 2],
        lambda t, m: t.x.kthvalue(t.columns // 2 + 1)[0],
    ),
    "transpose": (
        lambda t, m: m.transpose(t.x, "b,a"),
        lambda t, m: t.x.T.copy(),
        lambda t, m: t.x.T.contiguous(),
    ),
    "reshape": (
        lambda t, m: m.reshape(t.x, [("c", t.x.size)]),
        lambda t, m: t.x.flatten(),
        lambda t, m: t.x.flatten().clone(),
    ),
    "broadcast": (
        lambda t, m: m.broadcast(t.x, "a,c:2,b"),
        lambda t, m: t.x[:, None].repeat(2, 1),
        lambda t, m: t.x[:, None].expand(-1, 2, -1).contiguous(),
    ),
    "slice": (
        lambda t, m: m.slice(t.x, 1, t.columns - 2, "b"),
        lambda t, m: t.x[:, 1:-1].copy(),
        lambda t, m: t.x[:, 1:-1].contiguous(),
    ),
    "pad": (
        lambda t, m: m.pad(t.x, (1, 2), "b"),
        lambda t, m: m.pad(t.x, [(0, 0), (1, 2)]),
        lambda t, m: m.nn.functional.pad(t.x, (1, 2)),
    ),
    "concat": (
        lambda t, m: m.concat([t.x, t.y], "b"),
        *both(lambda t, m: m.concatenate([t.x, t.y], 1)),
    ),
    "split": (
        lambda t, m: m.split(t.x, "b", 4),
        lambda t, m: [p.copy() for p in m.split(t.x, 4, 1)],
        lambda t, m: m.split_copy(t.x, t.columns // 4, 1),
    ),
    "stack": (lambda t, m: m.stack([t.x, t.y], "c"), *both(lambda t, m: m.stack([t.x, t.y]))),
    "stack last": (
        lambda t, m: m.stack([t.x, t.y], "c", -1),
        *both(lambda t, m: m.stack([t.x, t.y], -1)),
    ),
    "unstack": (
        lambda t, m: m.unstack(t.x, "a"),
        lambda t, m: [p.copy() for p in t.x],
        lambda t, m: m.unbind_copy(t.x),
    ),
    "shift": (lambda t, m: m.shift(t.x, 3, "b", True), *both(lambda t, m: m.roll(t.x, 3, 1))),
    "dynamic_shift": (
        lambda t, m: m.dynamic_shift(t.x, t.labels, "b", True),
        lambda t, m: m.take_along_axis(t.x, m.arange(t.columns) - t.labels[:, None], 1),
        lambda t, m: t.x.gather(1, (m.arange(t.columns) - t.labels[:, None]) % t.columns),
    ),
    "halo_exchange": (lambda t, m: m.halo_exchange(t.x, "a", "b", 2, True), *both(halos)),
    "sliding_window": (
        lambda t, m: m.sliding_window(t.x, "a", "c:3", 2),
        lambda t, m: m.lib.stride_tricks.sliding_window_view(t.x, 3, 0)[::2].swapaxes(1, 2).copy(),
        lambda t, m: t.x.unfold(0, 3, 2).swapaxes(1, 2).contiguous(),
    ),
    "pool_tensor_1d rows": (
        lambda t, m: m.pool_tensor_1d(t.x, "b"),
        *both(lambda t, m: (t.x[:, ::2] + t.x[:, 1::2]) / 2),
    ),
    "pool_tensor_1d columns": (
        lambda t, m: m.pool_tensor_1d(t.x, "a"),
        *both(lambda t, m: (t.x[::2] + t.x[1::2]) / 2),
    ),
    "stride_tensor_1d": (
        lambda t, m: m.stride_tensor_1d(t.x, "b"),
        lambda t, m: t.x[:, ::2].copy(),
        lambda t, m: t.x[:, ::2].contiguous(),
    ),
    "one_hot": (
        lambda t, m: m.one_hot(t.labels, ("b", t.columns)),
        lambda t, m: numpy_add_at((t.rows, t.columns), (m.arange(t.rows), t.labels), m.float32(1)),
        lambda t, m: m.zeros(t.rows, t.columns).scatter_(1, t.labels[:, None], 1),
    ),
    "gather rows": (
        lambda t, m: m.gather(t.x, t.row_ids, "a"),
        lambda t, m: t.x.take(t.row_ids, 0),
        lambda t, m: t.x.index_select(0, t.row_ids),
    ),
    "gather in rows": (
        lambda t, m: m.gather(t.x, t.column_ids, "b"),
        lambda t, m: m.take_along_axis(t.x, t.column_ids, 1),
        lambda t, m: t.x.gather(1, t.column_ids),
    ),
    "gather line": (
        lambda t, m: m.gather(t.line, t.line_ids, "a"),
        *both(lambda t, m: t.line.take(t.line_ids)),
    ),
    "scatter_add rows": (
        lambda t, m: m.scatter_add(t.x, t.row_ids, ("c", t.rows)),
        lambda t, m: numpy_add_at(t.x.shape, t.row_ids, t.x),
        lambda t, m: m.zeros_like(t.x).index_add_(0, t.row_ids, t.x),
    ),
    "scatter_add in rows": (
        lambda t, m: m.scatter_add(t.x, t.column_ids, ("c", t.columns), "a,c"),
        lambda t, m: numpy_add_at(t.x.shape, (m.arange(t.rows)[:, None], t.column_ids), t.x),
        lambda t, m: m.zeros_like(t.x).scatter_add_(1, t.column_ids, t.x),
    ),
    "scatter_add line": (
        lambda t, m: m.scatter_add(t.line, t.line_ids, ("c", t.line.size)),
        lambda t, m: numpy_add_at(t.line.shape, t.line_ids, t.line),
        lambda t, m: m.zeros_like(t.line).scatter_add_(0, t.line_ids, t.line),
    ),
    "scatter_add bins": (
        lambda t, m: m.scatter_add(t.line, t.bin_ids, ("c", t.columns)),
        lambda t, m: numpy_add_at(t.columns, t.bin_ids, t.line),
        lambda t, m: m.zeros(t.columns).scatter_add_(0, t.bin_ids, t.line),
    ),
    "range": (
        lambda t, m: m.range(t.mesh, ("a", t.rows * t.columns)),
        *both(lambda t, m: m.arange(t.rows * t.columns, dtype=m.int32)),
    ),
    "ones": (
        lambda t, m: m.ones(t.mesh, t.shape),
        *both(lambda t, m: m.ones(t.shape, dtype=m.float32)),
    ),
}
RANDOM_CASES = {
    "random_uniform": (
        lambda t, m: m.random_uniform(t.mesh, t.shape),
        lambda t, m: RANDOM.random(t.shape, "float32"),
        lambda t, m: m.rand(t.shape),
    ),
    "random_normal": (
        lambda t, m: m.random_normal(t.mesh, t.shape),
        lambda t, m: RANDOM.standard_normal(t.shape, "float32"),
        lambda t, m: m.randn(t.shape),
    ),
    "truncated_normal": (
        lambda t, m: m.truncated_normal(t.mesh, t.shape),
        None,
        lambda t, m: m.nn.init.trunc_normal_(m.empty(t.shape)),
    ),
    "dropout": (
        lambda t, m: m.dropout(t.x, True, rate=0.2),
        lambda t, m: t.x * (RANDOM.random(t.shape, "float32") < 0.8) * 1.25,
        lambda t, m: m.nn.functional.dropout(t.x, 0.2),
    ),
    "sample_with_temperature": (
        lambda t, m: m.sample_with_temperature(t.x, "b"),
        lambda t, m: (t.x - m.log(-m.log(RANDOM.random(t.shape, "float32")))).argmax(1),
        lambda t, m: m.multinomial(t.x.softmax(1), 1),
    ),
}
