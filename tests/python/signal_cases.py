"""Rows of op_cases.py for convolution, pooling, Fourier transforms and recurrent layers.

The oracles step through the taps and the times one by one.
"""

from functools import partial

import numpy as np

import einloom as el


def tap_slices(sizes, taps, strides, dilations, padding):
    """The paddings, and for each tap the entries of the padded array that it meets."""
    spans = [(t - 1) * d + 1 for t, d in zip(taps, dilations, strict=True)]
    axes = list(zip(sizes, spans, strides, strict=True))
    if padding == "SAME":
        totals = [max((-(-n // s) - 1) * s + span - n, 0) for n, span, s in axes]
        padding = [(total // 2, total - total // 2) for total in totals]
    elif padding == "VALID":
        padding = [(0, 0)] * len(sizes)
    counts = [(n + sum(p) - span) // s + 1 for (n, span, s), p in zip(axes, padding, strict=True)]

    def entries(tap):
        steps = zip(tap, dilations, strides, counts, strict=True)
        return (slice(None), *(slice(t * d, t * d + (c - 1) * s + 1, s) for t, d, s, c in steps))

    return [(0, 0), *padding, (0, 0)], {tap: entries(tap) for tap in np.ndindex(*taps)}


def conv_by_numpy(x, w, strides, padding, dilations, groups=1):
    pads, slices = tap_slices(x.shape[1:-1], w.shape[:-2], strides, dilations, padding)
    pairs = zip(np.split(np.pad(x, pads), groups, -1), np.split(w, groups, -1), strict=True)
    return np.concatenate([sum(x[at] @ w[tap] for tap, at in slices.items()) for x, w in pairs], -1)


def conv_transpose_by_numpy(y, w, sizes, **geometry):
    """Multiplies by the transposed matrix of the convolution."""
    shape = (*sizes, w.shape[-2] * geometry.get("groups", 1))
    matrix = conv_by_numpy(np.eye(np.prod(shape)).reshape(-1, *shape), w, **geometry)
    return (y.reshape(len(y), -1) @ matrix.reshape(len(matrix), -1).T).reshape(-1, *shape)


def pool_by_numpy(x, reduce, window, strides, padding):
    pads, slices = tap_slices(x.shape[1:-1], window, strides, [1] * len(window), padding)
    padded = np.pad(x, pads, constant_values=np.nan)
    return reduce([padded[at] for at in slices.values()], axis=0)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def lstm_by_numpy(x, kernel, recurrent, bias, h):
    c, ys = 2 * h, []
    for t in range(x.shape[1]):
        i, f, g, o = (x[:, t] @ kernel[:, k] + h @ recurrent[:, k] + bias[k] for k in range(4))
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
        ys.append(h)
    return np.stack(ys, 1) + c[:, None]


def gru_by_numpy(x, kernel, recurrent, bias, h):
    ys = []
    for t in range(x.shape[1]):
        r, z, n = (x[:, t] @ kernel[:, k] + bias[k] for k in range(3))
        n = np.tanh(n + sigmoid(r + h @ recurrent[:, 0]) * (h @ recurrent[:, 2]))
        z = sigmoid(z + h @ recurrent[:, 1])
        h = z * h + (1 - z) * n
        ys.append(h)
    return np.stack(ys, 1) + h[:, None]


def geometry(strides, padding, dilations, groups=1):
    return {"strides": strides, "padding": padding, "dilations": dilations, "groups": groups}


def convolutions():
    for name, x, w, options in [
        ("1d", "a:2,b:9,c:2", "t:4,c:2,d:3", geometry([1], "SAME", [1])),
        ("wide_halo", "a:1,b:5,c:1", "t:5,c:1,d:2", geometry([1], "SAME", [3])),
        ("gaps", "a:2,b:11,c:2", "t:2,_c:2,c:3", geometry([4], "VALID", [1])),
        ("2d", "a:2,b:7,e:8,c:2", "s:3,t:4,c:2,d:2", geometry([2, 3], "SAME", [1, 1])),
        (
            "groups",
            "a:1,b:7,e:6,c:4",
            "s:3,t:2,c:2,d:6",
            geometry([2, 2], [(2, 0), (1, 3)], [2, 3], 2),
        ),
        (
            "3d",
            "a:1,b:5,e:4,f:6,c:2",
            "r:2,s:3,t:3,c:2,d:2",
            geometry([2, 1, 2], "VALID", [1, 1, 1]),
        ),
    ]:
        yield f"conv_{name}", [x, w], partial(el.conv, **options), partial(conv_by_numpy, **options)
    for name, y, w, sizes, options in [
        ("same", "a:2,b:3,e:2,c:2", "s:3,t:2,d:2,c:2", [6, 6], geometry([2, 3], "SAME", [1, 1])),
        ("valid", "a:1,b:3,e:2,c:2", "s:3,t:2,d:1,c:2", [7, 6], geometry([2, 3], "VALID", [1, 1])),
        ("groups", "a:2,b:4,c:4", "t:3,d:3,c:4", [8], geometry([2], [(1, 2)], [2], 2)),
    ]:
        expect = partial(conv_transpose_by_numpy, sizes=sizes, **options)
        yield f"conv_transpose_{name}", [y, w], partial(el.conv_transpose, **options), expect
    for pool, reduce in [(el.max_pool, np.nanmax), (el.avg_pool, np.nanmean)]:
        for padding in ("SAME", "VALID"):
            options = {"window": [3, 2], "strides": [2, 2], "padding": padding}
            expect = partial(pool_by_numpy, reduce=reduce, **options)
            yield (
                f"{pool.__name__}_{padding}",
                ["a:2,b:6,e:5,c:2"],
                partial(pool, **options),
                expect,
            )


def wavy(x):
    return x + 1j * np.cos(7 * x)


def transforms():
    cube = ["a:3,b:4,c:5"]
    for norm in ("backward", "ortho", "forward"):
        for name, domain in [("fft", wavy), ("ifft", wavy), ("rfft", np.real), ("irfft", wavy)]:
            build = partial(getattr(el, name), dims="c,b", new_dims="b,d", norm=norm)
            expect = partial(getattr(np.fft, name + "n"), axes=[2, 1], norm=norm)
            yield f"{name}_{norm}", cube, build, expect, domain
    yield "rfft_odd", cube, partial(el.rfft, dims="c"), np.fft.rfft
    yield (
        "irfft_odd",
        cube,
        partial(el.irfft, dims="c", new_dims="c:9"),
        partial(np.fft.irfft, n=9),
        wavy,
    )
    yield (
        "fft3d",
        cube,
        partial(el.fft3d, k_dims="d,e,f"),
        lambda x: np.fft.fftn(x).transpose(1, 2, 0),
    )
    yield (
        "ifft3d",
        cube,
        partial(el.ifft3d, dims="d,e,f"),
        lambda x: np.fft.ifftn(x.transpose(2, 0, 1)),
        wavy,
    )


SIGNAL_CASES = [*convolutions(), *transforms()]


def conv_step(g, x):
    if x.shape.ndims < 2:
        return x
    channels = x.shape[-1]
    w = g.variable([("tap", g.pick([1, 2, 3])), ("_" + channels.name, channels.size), channels])
    return 0.3 * g.pick([el.conv, el.conv_transpose])(x, w, g.pick([1, 2]), "SAME", g.pick([1, 2]))


def fourier_step(g, x):
    dims = g.some(x.shape.dims, 1)
    if g.pick([True, False]):
        return el.irfft(el.rfft(x, dims) * 0.5j, [dim.name for dim in dims], dims)
    return el.imag(el.fft(x, dims, norm="ortho"))


SIGNAL_STEPS = [conv_step, fourier_step]
