"""The sweep's operations, as Einloom and PyTorch spell them. See `sweep_inputs.Case`."""

import math

from sweep_inputs import ONCE, WIDE, Case

K = 5


def same(name, arguments, torch_name=None, **options):
    """A function that both engines have, with these inputs."""

    def call(function):
        names = arguments.split()
        return lambda t, m: getattr(m, function)(*[getattr(t, name) for name in names])

    return Case(call(name), call(torch_name or name), **options)


def activation(name, torch_name=None, **options):
    return Case(
        lambda t, m: getattr(m, name)(t.x),
        lambda t, m: getattr(t.functional, torch_name or name)(t.x, **options),
    )


def conversion(name, dtype):
    return Case(lambda t, m: getattr(m, name)(t.x), lambda t, m: t.x.to(getattr(m, dtype)))


def along(name, torch_name, source="x", whole=True, **options):
    """Cases along the rows and the columns, and over the `whole` matrix."""

    def case(dim, *axis):
        return Case(
            lambda t, m: getattr(m, name)(getattr(t, source), reduced_dim=dim),
            lambda t, m: getattr(m, torch_name)(getattr(t, source), *axis),
            **options,
        )

    cases = {f"{name} rows": case("b", 1), f"{name} columns": case("a", 0)}
    return cases | {f"{name} all": case(None)} if whole else cases


def top_k(source, dim, count=lambda t: K):
    return Case(
        lambda t, m: m.top_k(getattr(t, source), dim, ("k", count(t))),
        lambda t, m: (t.x.T if dim == "a" else getattr(t, source)).topk(count(t)),
        has_ties=True,
    )


def renamed(function):
    return Case(function, lambda t, m: t.x)


def halos(t, m, sides):
    parts = [m.roll(t.x[:, -2:], 1, 0), t.x]
    return m.cat([*parts, m.roll(t.x[:, :2], -1, 0)] if sides == 2 else parts, 1)


def even(t, m):
    """The matrix, without a last odd row or column."""
    x = m.slice(t.x, 0, t.n.a // 2 * 2, "a")
    return m.slice(x, 0, t.n.b // 2 * 2, "b")


def quarters(size):
    return [size // 4] * 3 + [size - size // 4 * 3]


def matrix_dims(t):
    return [t.dim("a"), t.dim("b")]


def einloom_scan(t, m):
    def step(carry, entry):
        carry = m.tanh(carry * 0.5 + entry)
        return carry, carry

    return m.scan(
        step, m.zeros(t.mesh, [t.dim("batch"), t.dim("d_model")], t.dtype), t.text, "length"
    )


def torch_scan(t, m):
    carry, ys = m.zeros_like(t.text[:, 0]), []
    for entry in t.text.unbind(1):
        carry = m.tanh(carry * 0.5 + entry)
        ys.append(carry)
    return carry, m.stack(ys)


def einloom_while(t, m):
    start = [m.constant(t.mesh, 0, dtype="int32"), m.stop_gradient(t.x)]
    return m.while_loop(lambda i, x: i < 4, lambda i, x: [i + 1, x * 0.5], start)[1]


def torch_while(t, m):
    x = t.x
    for _ in range(4):
        x = x * 0.5
    return x


def torch_recompute(t, m):
    from torch.utils.checkpoint import checkpoint

    return checkpoint(lambda x: m.sin(m.tanh(x)), t.x, use_reentrant=False)


PLAIN = "negative abs sign square exp expm1 sin cos tan tanh erf sigmoid floor ceil round"
ELEMENTWISE = {
    **{name: same(name, "x") for name in PLAIN.split()},
    **{name: same(name, "positive") for name in ("sqrt", "rsqrt", "log", "log1p", "reciprocal")},
    **{name: same(name, "x y") for name in ("add", "sub", "multiply", "maximum", "minimum")},
    **{name: same(name, "x y") for name in ("less", "less_equal", "greater", "greater_equal")},
    **{name: same(name, "mask other_mask", types=ONCE) for name in ("logical_and", "logical_or")},
    **{name: activation(name) for name in ("relu", "elu", "selu", "softplus")},
    **{name: same(name, "z", types=WIDE) for name in ("real", "imag")},
    **{f"{name} complex": same(name, "z", types=WIDE) for name in ("abs", "exp")},
    "multiply complex": same("multiply", "z z", types=WIDE),
    "conj": same("conj", "z", "conj_physical", types=WIDE),
    "complex": same("complex", "x y", types=WIDE),
    "add row": same("add", "x row"),
    "multiply column": Case(lambda t, m: t.x * t.column, lambda t, m: t.x * t.column[:, None]),
    "erfinv": same("erfinv", "unit"),
    "atan2": same("atan2", "x y"),
    "divide": same("divide", "x positive"),
    "floordiv": same("floordiv", "x positive", "floor_divide"),
    "mod": same("mod", "x positive", "remainder"),
    "pow": same("pow", "positive x"),
    "pow cube": Case(lambda t, m: t.x**3, lambda t, m: t.x**3),
    "equal": same("equal", "x y", "eq"),
    "not_equal": same("not_equal", "x y"),
    "is_nan": same("is_nan", "x", "isnan"),
    "is_finite": same("is_finite", "x", "isfinite"),
    "logical_not": same("logical_not", "mask", types=ONCE),
    "where": same("where", "mask x y"),
    "add_n": Case(lambda t, m: m.add_n([t.x, t.y, t.unit]), lambda t, m: t.x + t.y + t.unit),
    "leaky_relu": activation("leaky_relu", negative_slope=0.2),
    "squared_relu": Case(lambda t, m: m.squared_relu(t.x), lambda t, m: t.x.relu().square()),
    "gelu": activation("gelu", approximate="tanh"),
    "swish": activation("swish", "silu"),
    "cast": Case(lambda t, m: m.cast(t.x, "float16"), lambda t, m: t.x.half()),
    "to_float": conversion("to_float", "float32"),
    "to_bfloat16": conversion("to_bfloat16", "bfloat16"),
    "to_int32": conversion("to_int32", "int32"),
}

REDUCTIONS = {
    **along("reduce_sum", "sum"),
    **along("reduce_mean", "mean"),
    **along("reduce_max", "amax"),
    **along("reduce_min", "amin"),
    **along("reduce_any", "any", "rare", types=ONCE),
    **along("reduce_all", "all", "common", types=ONCE),
    **along("argmax", "argmax", whole=False),
    **along("top_1", "max", whole=False, has_ties=True),
    **along("softmax", "softmax", whole=False),
    **along("log_softmax", "log_softmax", whole=False),
    **along("reduce_logsumexp", "logsumexp", whole=False),
    "cumsum rows": Case(lambda t, m: m.cumsum(t.x, "b"), lambda t, m: t.x.cumsum(1)),
    "cumsum columns": Case(lambda t, m: m.cumsum(t.x, "a"), lambda t, m: t.x.cumsum(0)),
    "cumsum line": Case(lambda t, m: m.cumsum(t.line, "line"), lambda t, m: t.line.cumsum(0)),
    "top_k rows": top_k("x", "b"),
    "top_k columns": top_k("x", "a"),
    "top_k line": top_k("line", "line"),
    "top_k eighth": top_k("x", "b", lambda t: t.n.b // 8),
    "nth_largest_element": Case(
        lambda t, m: m.nth_largest_element(t.x, K, "b"),
        lambda t, m: t.x.topk(K + 1)[0][:, K],
        has_ties=True,
    ),
    "nth_smallest_element median": Case(
        lambda t, m: m.nth_smallest_element(t.x, t.n.b // 2, "b"),
        lambda t, m: t.x.kthvalue(t.n.b // 2 + 1)[0],
        has_ties=True,
    ),
}

PRODUCTS = {
    "matmul": same("matmul", "x matrix"),
    "matmul vector": same("matmul", "x row"),
    "einsum": Case(
        lambda t, m: m.einsum([t.q, t.k], "batch,heads,length,memory_length"),
        lambda t, m: m.einsum("bhld,bhmd->bhlm", t.q, t.k),
    ),
    "dot_general": Case(
        lambda t, m: m.dot_general(t.x, t.y, (([1], [1]), ([0], [0]))),
        lambda t, m: m.linalg.vecdot(t.x, t.y),
    ),
}

SHAPING = {
    "identity": renamed(lambda t, m: m.identity(t.x)),
    "stop_gradient": renamed(lambda t, m: m.stop_gradient(t.x)),
    "anonymize": renamed(lambda t, m: m.anonymize(t.x)),
    "rename_dimension": renamed(lambda t, m: m.rename_dimension(t.x, "a", "c")),
    "replace_mesh": renamed(lambda t, m: m.replace_mesh(t.x, m.Mesh(t.mesh.graph, "other"))),
    "replace_dimensions": renamed(lambda t, m: m.replace_dimensions(t.x, "a,b", [("c", t.x.size)])),
    "reshape": renamed(lambda t, m: m.reshape(t.x, [t.dim("line")])),
    "transpose": Case(lambda t, m: m.transpose(t.x, "b,a"), lambda t, m: t.x.T),
    "transpose heads": Case(
        lambda t, m: m.transpose(t.q, "batch,length,heads,d_kv"), lambda t, m: t.q.transpose(1, 2)
    ),
    "broadcast": Case(
        lambda t, m: m.broadcast(t.x, "a,c:2,b"), lambda t, m: t.x[:, None].expand(-1, 2, -1)
    ),
    "slice": Case(lambda t, m: m.slice(t.x, 1, t.n.b - 2, "b"), lambda t, m: t.x[:, 1:-1]),
    "pad": Case(lambda t, m: m.pad(t.x, (1, 2), "b"), lambda t, m: t.functional.pad(t.x, (1, 2))),
    "concat": Case(lambda t, m: m.concat([t.x, t.y], "b"), lambda t, m: m.cat([t.x, t.y], 1)),
    "split": Case(
        lambda t, m: m.split(t.x, "b", quarters(t.n.b)), lambda t, m: t.x.split(quarters(t.n.b), 1)
    ),
    "stack": Case(lambda t, m: m.stack([t.x, t.y], "c"), lambda t, m: m.stack([t.x, t.y])),
    "stack last": Case(
        lambda t, m: m.stack([t.x, t.y], "c", -1), lambda t, m: m.stack([t.x, t.y], -1)
    ),
    "unstack": Case(lambda t, m: m.unstack(t.x, "a"), lambda t, m: t.x.unbind()),
    "reduce_first": Case(lambda t, m: m.reduce_first(t.text, "length"), lambda t, m: t.text[:, 0]),
    "shift": Case(lambda t, m: m.shift(t.x, 3, "b", True), lambda t, m: m.roll(t.x, 3, 1)),
    "dynamic_shift": Case(
        lambda t, m: m.dynamic_shift(t.x, t.labels, "b", True),
        lambda t, m: t.x.gather(1, (m.arange(t.n.b) - t.labels[:, None]) % t.n.b),
    ),
    "halo_exchange": Case(
        lambda t, m: m.halo_exchange(t.x, "a", "b", 2, True), lambda t, m: halos(t, m, 2)
    ),
    "left_halo_exchange": Case(
        lambda t, m: m.left_halo_exchange(t.x, "a", "b", 2, True), lambda t, m: halos(t, m, 1)
    ),
    "sliding_window": Case(
        lambda t, m: m.sliding_window(t.x, "a", "c:3", 2),
        lambda t, m: t.x.unfold(0, 3, 2).swapaxes(1, 2),
    ),
    "pool_tensor_1d rows": Case(
        lambda t, m: m.pool_tensor_1d(even(t, m), "b"),
        lambda t, m: t.functional.avg_pool1d(t.x[: t.n.a // 2 * 2], 2),
    ),
    "pool_tensor_1d columns": Case(
        lambda t, m: m.pool_tensor_1d(even(t, m), "a"),
        lambda t, m: t.x[: t.n.a // 2 * 2, : t.n.b // 2 * 2].unflatten(0, (-1, 2)).mean(1),
    ),
    "stride_tensor_1d": Case(
        lambda t, m: m.stride_tensor_1d(even(t, m), "b"),
        lambda t, m: t.x[: t.n.a // 2 * 2, :-1:2],
    ),
}

INDEXING = {
    "one_hot": Case(
        lambda t, m: m.one_hot(t.labels, t.dim("b"), dtype=t.dtype),
        lambda t, m: m.zeros(t.n.a, t.n.b, dtype=t.dtype).scatter_(1, t.labels[:, None], 1),
    ),
    "gather rows": Case(
        lambda t, m: m.gather(t.x, t.row_ids, "a"), lambda t, m: t.x.index_select(0, t.row_ids)
    ),
    "gather in rows": Case(
        lambda t, m: m.gather(t.x, t.column_ids, "b"), lambda t, m: t.x.gather(1, t.column_ids)
    ),
    "gather line": Case(
        lambda t, m: m.gather(t.line, t.line_ids, "line"), lambda t, m: t.line.gather(0, t.line_ids)
    ),
    "scatter_add rows": Case(
        lambda t, m: m.scatter_add(t.x, t.row_ids, ("c", t.n.a)),
        lambda t, m: m.zeros_like(t.x).index_add_(0, t.row_ids, t.x),
    ),
    "scatter_add in rows": Case(
        lambda t, m: m.scatter_add(t.x, t.column_ids, ("c", t.n.b), "a,c"),
        lambda t, m: m.zeros_like(t.x).scatter_add_(1, t.column_ids, t.x),
    ),
    "scatter_add line": Case(
        lambda t, m: m.scatter_add(t.line, t.line_ids, ("c", t.n.line)),
        lambda t, m: m.zeros_like(t.line).scatter_add_(0, t.line_ids, t.line),
    ),
    "scatter_add bins": Case(
        lambda t, m: m.scatter_add(t.line, t.bin_ids, ("c", t.n.b)),
        lambda t, m: m.zeros(t.n.b, dtype=t.dtype).scatter_add_(0, t.bin_ids, t.line),
    ),
}


def filled(name, torch_name=None, **options):
    return Case(
        lambda t, m: getattr(m, name)(t.mesh, matrix_dims(t), dtype=t.dtype),
        lambda t, m: getattr(m, torch_name or name)(t.n.a, t.n.b, dtype=t.dtype),
        **options,
    )


CREATION = {
    "zeros": filled("zeros"),
    "ones": filled("ones"),
    "zeros_like": same("zeros_like", "x"),
    "ones_like": same("ones_like", "x"),
    "constant": Case(
        lambda t, m: m.constant(t.mesh, 2.5, matrix_dims(t), t.dtype),
        lambda t, m: m.full((t.n.a, t.n.b), 2.5, dtype=t.dtype),
    ),
    "range": Case(
        lambda t, m: m.range(t.mesh, t.dim("line")),
        lambda t, m: m.arange(t.n.line, dtype=m.int32),
        types=ONCE,
    ),
    "indices": Case(
        lambda t, m: m.indices(t.mesh, matrix_dims(t)),
        lambda t, m: m.cartesian_prod(*[m.arange(n, dtype=m.int32) for n in (t.n.a, t.n.b)]),
        types=ONCE,
    ),
    "wavenumbers": Case(
        lambda t, m: m.wavenumbers(t.mesh, t.dim("line"), dtype=t.dtype),
        lambda t, m: m.fft.fftfreq(t.n.line, 0.5 / math.pi, dtype=t.dtype),
        types=WIDE,
    ),
    "random_uniform": filled("random_uniform", "rand", compared=False),
    "random_normal": filled("random_normal", "randn", compared=False),
    "truncated_normal": Case(
        lambda t, m: m.truncated_normal(t.mesh, matrix_dims(t), dtype=t.dtype),
        lambda t, m: m.nn.init.trunc_normal_(m.empty(t.n.a, t.n.b, dtype=t.dtype)),
        compared=False,
    ),
    "dropout": Case(
        lambda t, m: m.dropout(t.x, True, rate=0.2),
        lambda t, m: t.functional.dropout(t.x, 0.2),
        compared=False,
    ),
    "sample_with_temperature": Case(
        lambda t, m: m.sample_with_temperature(t.x, "b"),
        lambda t, m: m.multinomial(t.x.softmax(1), 1),
        compared=False,
    ),
}

CONTROL = {
    "scan": Case(einloom_scan, torch_scan),
    "while_loop": Case(einloom_while, torch_while),
    "recompute_grad": Case(
        lambda t, m: m.recompute_grad(lambda x: m.sin(m.tanh(x)), [t.x]), torch_recompute
    ),
}

CASES = ELEMENTWISE | REDUCTIONS | PRODUCTS | SHAPING | INDEXING | CREATION | CONTROL
