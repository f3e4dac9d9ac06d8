"""Rows of op_cases.py for loops, and for users' own operations and gradients."""

import numpy as np

import einloom as el


def rnn(xs, h, w, reverse=False):
    def step(h, x):
        h = el.tanh(el.rename_dimension(el.matmul(h, w), "d", "c") + x)
        return h, h * x

    last, ys = el.scan(step, h, xs, "b", reverse)
    return ys + last


def rnn_by_numpy(xs, h, w, reverse=False):
    ys = {}
    for t in sorted(range(xs.shape[1]), reverse=reverse):
        h = np.tanh(h @ w + xs[:, t])
        ys[t] = h * xs[:, t]
    return np.stack([ys[t] for t in sorted(ys)]) + h


def nested_sums(x):
    def outer(total, row):
        total, partial_sums = el.scan(lambda t, entry: (t + entry * scale, t), total, row, "b")
        return total, partial_sums

    scale = el.reduce_mean(x)
    return el.scan(outer, el.zeros(x.mesh, [], x.dtype), x, "a")[1]


def fibonacci(x, y):
    def step(carry, _):
        a, b, count = carry
        return [b, a + b, count + 1], None

    (a, _, count), _ = el.scan(step, [x, y, el.zeros(x.mesh, [], "int32")], None, "t:4")
    return a / count


def running_total(x):
    def gradient(op, g):
        return el.slicewise(lambda g: g[:, ::-1].cumsum(1)[:, ::-1], [g], None, None, "a", adjoint)

    def adjoint(op, g):
        return running_total(g)

    return el.slicewise(lambda x: x.cumsum(1), [x], splittable_dims="a", grad_function=gradient)


def hypot(x, y):
    return el.cwise(
        np.hypot, [x, y], grad_function=lambda op, g: [g * v / op.outputs[0] for v in op.inputs]
    )


def moments(x):
    def on_shard(shard, x):
        position = shard.offset("b") + np.arange(shard.size("b"))
        return x.sum(1), x @ position

    def gradient(op, g0, g1):
        return g0 + g1 * el.range(x.mesh, "b:4")

    outputs = [("a:3", x.dtype)] * 2
    return el.multiply(*el.custom_operation(on_shard, [x], outputs, "a", "b", gradient))


def scaled_sine(x, scale):
    def gradient(explicit, all_inputs, _, outputs, grads):
        (x, scale), (g,) = all_inputs, grads
        return [g * scale * el.cos(x), g * el.sin(x)]

    return el.custom_gradient(lambda x: el.stop_gradient(scale * el.sin(x)), gradient, [x])


def recomputed(x, w):
    doubled = 2 * w
    a, b = el.recompute_grad(lambda x: [el.tanh(el.matmul(x, w)), el.matmul(x, doubled)], [x])
    return a * b


def recomputed_in_scan(x):
    def step(h, entry):
        return el.recompute_grad(lambda h: el.sin(h + entry), [h]), None

    return el.scan(step, el.zeros(x.mesh, "a:3", x.dtype), x, "b")[0]


AB = "a:3,b:4"
RNN = ["a:3,b:4,c:2", "a:3,c:2", "c:2,d:2"]
CONTROL_CASES = [
    ("scan", RNN, rnn, rnn_by_numpy),
    ("scan_back", RNN, lambda *xs: rnn(*xs, True), lambda *xs: rnn_by_numpy(*xs, True)),
    ("scan_nested", [AB], nested_sums, lambda x: (x.cumsum().reshape(3, 4) - x) * x.mean()),
    ("scan_swap", [AB, AB], fibonacci, lambda x, y: (2 * x + 3 * y) / 4),
    ("slicewise", [AB], running_total, lambda x: x.cumsum(1)),
    ("cwise", [AB, "b:4"], hypot, np.hypot),
    ("custom_operation", [AB], moments, lambda x: x.sum(1) * (x @ np.arange(4))),
    ("custom_gradient", [AB, "b:4"], scaled_sine, lambda x, scale: scale * np.sin(x)),
    ("recompute_grad", [AB, "b:4,c:5"], recomputed, lambda x, w: np.tanh(x @ w) * 2 * (x @ w)),
    (
        "recompute_in_scan",
        [AB],
        recomputed_in_scan,
        lambda x: np.sin(np.sin(np.sin(np.sin(x[:, 0]) + x[:, 1]) + x[:, 2]) + x[:, 3]),
    ),
]


def scan_step(g, x):
    dim = g.pick(x.shape)
    other, first = g.partner(x), g.variable(x.shape - dim)
    scale = el.reduce_mean(other, output_shape=other.shape - (other.shape - first.shape))

    def body(h, entry):
        noise = el.random_uniform(g.mesh, h.shape, dtype=h.dtype)
        return el.tanh(h * scale + entry * noise + el.reduce_mean(h)), h

    last, ys = el.scan(body, first, x, dim, g.pick([False, True]))
    return ys + last


def while_step(g, x):
    limit = g.integers(3, [])
    start = [el.zeros_like(limit), el.stop_gradient(x)]
    _, y = el.while_loop(
        lambda i, _: i < limit, lambda i, y: [i + 1, y - el.reduce_mean(y) / 2], start
    )
    return x + y


def recompute_step(g, x):
    other = g.partner(x)
    return el.recompute_grad(
        lambda x: el.sin(x * other + el.random_normal(g.mesh, x.shape, dtype=x.dtype)), [x]
    )


def cwise_step(g, x):
    return hypot(x, 2 + el.tanh(g.partner(x)))


CONTROL_STEPS = [scan_step, while_step, recompute_step, cwise_step]
