"""The sweep's layers, signal operations and optimizers. See `sweep_inputs.Case`.

PyTorch sees images through a permutation, which gives it the channels-last order that it prefers.
"""

import math

from sweep_inputs import ONCE, WIDE, Case

EXPERTS = 4
RADIUS = 32


def channels_first(x):
    return x.movedim(-1, 1)


def torch_conv(t, x, kernel, transposed=False, **options):
    """With Einloom's order of the axes, in the operands and in the result."""
    name = f"conv{'_transpose' * transposed}{x.ndim - 2}d"
    kernel = kernel.movedim((-1, -2), (0, 1))
    return getattr(t.functional, name)(channels_first(x), kernel, **options).movedim(1, -1)


def conv_layer(name, source, weights, **options):
    return Case(
        lambda t, m: getattr(m.layers, name)(getattr(t, source), t.dim("out")),
        lambda t, m: torch_conv(t, getattr(t, source), *t.weights(weights), **options),
    )


def pool(build, torch_name, source, *arguments):
    def torch_call(t, m):
        x = channels_first(getattr(t, source))
        return getattr(t.functional, torch_name)(x, *arguments).movedim(1, -1)

    return Case(build, torch_call, has_ties=torch_name.startswith("max"))


def pool_layer(name, source):
    return pool(lambda t, m: getattr(m.layers, name)(getattr(t, source)), name, source, 2)


def fourier(name, source):
    return Case(
        lambda t, m: getattr(m, name)(getattr(t, source), "x,y,z"),
        lambda t, m: getattr(m.fft, name + "n")(getattr(t, source)),
        types=WIDE,
    )


def torch_separable(t, m, padding):
    *taps, bias, kernel, last_bias = t.weights(*["d_model"] * 4, "d_model d_model", "d_model")
    x = t.functional.pad(t.text, (0, 0, *padding))
    hidden = torch_conv(t, x, m.stack(taps)[:, None], bias=bias, groups=t.n.d_model)
    return t.functional.linear(hidden, kernel.T, last_bias)


def recurrent(name, gates):
    def torch_call(t, m):
        shapes = [f"d_model {gates} units", f"{gates} units", f"units {gates} units"]
        kernel, bias, recurrent_kernel, *more = t.weights(*shapes, *["units"] * (name == "gru"))
        zeros = m.zeros(1, t.n.batch, t.n.units, dtype=t.dtype)
        second_bias = t.functional.pad(more[0], (2 * t.n.units, 0)) if more else 0 * bias.detach()
        weights = [w.flatten(1).T for w in (kernel, recurrent_kernel)]
        weights += [bias.flatten(), second_bias.flatten()]
        state = zeros if more else (zeros, zeros)
        return getattr(m, name)(t.series, state, weights, True, 1, 0.0, t.backward, False, True)[0]

    return Case(
        lambda t, m: getattr(m.layers, name)(t.series, "time", t.dim("units"))[0], torch_call
    )


SIGNALS = {
    "conv": Case(
        lambda t, m: m.conv(t.image, t.filter),
        lambda t, m: torch_conv(t, t.image, t.filter, padding=1),
    ),
    "conv depthwise": Case(
        lambda t, m: m.conv(
            t.image,
            m.rename_dimension(t.depthwise_filter, "tap2", "_channels"),
            groups=t.n.channels,
        ),
        lambda t, m: torch_conv(t, t.image, t.depthwise_filter, padding=1, groups=t.n.channels),
    ),
    "conv_transpose": Case(
        lambda t, m: m.conv_transpose(t.image, t.adjoint_filter),
        lambda t, m: torch_conv(t, t.image, t.adjoint_filter, True, padding=1),
    ),
    "conv1d": conv_layer("conv1d", "text", "3 d_model out", padding=1),
    "conv2d": conv_layer("conv2d", "image", "3 3 channels out", padding=1),
    "conv3d": conv_layer("conv3d", "volume", "3 3 3 channels out", padding=1),
    "conv2d_transpose": conv_layer(
        "conv2d_transpose", "image", "2 2 out channels", transposed=True, stride=2
    ),
    "conv3d_transpose": conv_layer(
        "conv3d_transpose", "volume", "2 2 2 out channels", transposed=True, stride=2
    ),
    "separable_conv1d": Case(
        lambda t, m: m.layers.separable_conv1d(t.text, t.dim("d_model")),
        lambda t, m: torch_separable(t, m, (1, 1)),
    ),
    "max_pool": pool(lambda t, m: m.max_pool(t.image, [3, 3], 2), "max_pool2d", "image", 3, 2),
    "avg_pool": pool(lambda t, m: m.avg_pool(t.image, [3, 3], 2), "avg_pool2d", "image", 3, 2),
    **{name: pool_layer(name, "image") for name in ("max_pool2d", "avg_pool2d")},
    **{name: pool_layer(name, "volume") for name in ("max_pool3d", "avg_pool3d")},
    **{name: fourier(name, "field") for name in ("fft", "ifft", "irfft")},
    "rfft": fourier("rfft", "real_field"),
    "fft3d": Case(
        lambda t, m: m.fft3d(t.field, "kx,ky,kz"),
        lambda t, m: m.fft.fftn(t.field).permute(1, 2, 0),
        types=WIDE,
    ),
    "ifft3d": Case(
        lambda t, m: m.ifft3d(t.field, "u,v,w"),
        lambda t, m: m.fft.ifftn(t.field).permute(2, 0, 1),
        types=WIDE,
    ),
    "lstm": recurrent("lstm", 4),
    "gru": recurrent("gru", 3),
}


def einloom_batch_norm(t, m):
    y, t.updates = m.layers.batch_norm(t.image, True, 0.9, 1e-5)
    return y


def torch_batch_norm(t, m):
    moving = t.once(lambda: m.ones(2, t.n.channels, dtype=t.dtype).unbind())
    weights = t.weights("channels", "channels")
    return t.functional.batch_norm(channels_first(t.image), *moving, *weights, True).movedim(1, -1)


def torch_dense(t, m):
    kernel, bias = t.weights("d_model d_ff", "d_ff")
    return t.functional.linear(t.text, kernel.T, bias)


def attention(options, torch_options):
    return Case(
        lambda t, m: m.layers.attention(t.q, t.k, t.v, scale=t.n.d_kv**-0.5, **options(t)),
        lambda t, m: t.functional.scaled_dot_product_attention(t.q, t.k, t.v, **torch_options(t)),
    )


def cross_entropy(targets):
    return Case(
        lambda t, m: m.layers.softmax_cross_entropy_with_logits(t.x, getattr(t, targets), "b"),
        lambda t, m: t.functional.cross_entropy(t.x, getattr(t, targets), reduction="none"),
    )


LAYERS = {
    "dense": Case(lambda t, m: m.layers.dense(t.text, [t.dim("d_ff")]), torch_dense),
    "embedding": Case(
        lambda t, m: m.layers.embedding(
            t.tokens, t.dim("b"), t.dim("d_model"), m.VariableDType(t.dtype)
        ),
        lambda t, m: t.functional.embedding(t.tokens, *t.weights("b d_model")),
    ),
    "rms_norm": Case(
        lambda t, m: m.layers.rms_norm(t.x, "b", 1e-5),
        lambda t, m: t.functional.rms_norm(t.x, [t.n.b], *t.weights("b"), 1e-5),
    ),
    "layer_norm": Case(
        lambda t, m: m.layers.layer_norm(t.x, "b", 1e-5),
        lambda t, m: t.functional.layer_norm(t.x, [t.n.b], *t.weights("b", "b")),
    ),
    "batch_norm": Case(einloom_batch_norm, torch_batch_norm),
    "softmax_cross_entropy_with_logits": cross_entropy("labels"),
    "softmax_cross_entropy_with_logits soft": cross_entropy("chance"),
    "sigmoid_cross_entropy_with_logits": Case(
        lambda t, m: m.layers.sigmoid_cross_entropy_with_logits(t.x, t.chance),
        lambda t, m: t.functional.binary_cross_entropy_with_logits(t.x, t.chance, reduction="none"),
    ),
    "attention": attention(lambda t: {}, lambda t: {}),
    "attention causal": attention(lambda t: {"causal": True}, lambda t: {"is_causal": True}),
    "attention bias": attention(lambda t: {"bias": t.bias}, lambda t: {"attn_mask": t.bias}),
}


def transformer_layer(name, arguments, torch_call, **keywords):
    """A layer of an autoregressive model. Those named EncDec attend to `t.memory`."""
    crosses = "EncDec" in name

    def build(t, m):
        context = m.transformer.Context(
            None,
            t.mesh,
            [t.dim("batch")],
            t.dim("length"),
            m.VariableDType(t.dtype),
            autoregressive=True,
            encoder_output=t.memory if crosses else None,
        )
        layer = getattr(m.transformer, name)(*arguments(t), **keywords)
        return layer.call(context, t.text)

    return {name: Case(build, lambda t, m: torch_call(t, m, t.memory if crosses else t.text))}


def heads_of(x, kernel):
    return (x @ kernel.flatten(1)).unflatten(-1, kernel.shape[1:]).transpose(1, 2)


def joined(heads, kernel):
    return heads.transpose(1, 2).flatten(2) @ kernel.flatten(0, 1)


PROJECTIONS = ["d_model heads d_kv"] * 3
OUTPUT = "heads d_kv d_model"


def torch_multi_head(t, m, memory, mask=None):
    q, k, v, o = t.weights(*PROJECTIONS, OUTPUT)
    q, k, v = heads_of(t.text, q), heads_of(memory, k), heads_of(memory, v)
    causal = memory is t.text and mask is None
    return joined(t.functional.scaled_dot_product_attention(q, k, v, mask, 0, causal, scale=1), o)


def torch_local(t, m, memory):
    band = t.once(lambda: m.ones(t.n.length, t.n.length, dtype=m.bool).tril().triu(1 - RADIUS))
    return torch_multi_head(t, m, memory, band)


def torch_talking(t, m, memory):
    q, k, v, before, after, o = t.weights(*PROJECTIONS, "heads heads", "heads heads", OUTPUT)
    logits = m.einsum("bhlm,hg->bglm", heads_of(t.text, q) @ heads_of(memory, k).mT, before)
    if memory is t.text:
        logits += t.once(lambda: m.full(logits.shape[-2:], -math.inf, dtype=t.dtype).triu(1))
    return joined(m.einsum("bhlm,hg->bglm", logits.softmax(-1), after) @ heads_of(memory, v), o)


def torch_bilinear(t, m, memory):
    q, o = t.weights("d_model heads d_model", "heads d_model d_model")
    keys = memory[:, None].expand(-1, t.n.heads, -1, -1)
    attend = t.functional.scaled_dot_product_attention
    return joined(attend(heads_of(t.text, q), keys, keys, None, 0, memory is t.text, scale=1), o)


def torch_feed_forward(t, m, x):
    first, second = t.weights("d_model d_ff", "d_ff d_model")
    return (x @ first).relu() @ second


def torch_experts(t, m, x):
    """Each sequence is a group, in which tokens claim an expert's room in their order."""
    shapes = f"d_model {EXPERTS}", f"{EXPERTS} d_model d_ff", f"{EXPERTS} d_ff d_model"
    router, first, second = t.weights(*shapes)
    wide = m.promote_types(t.dtype, m.float32)
    best, expert = (x.to(wide) @ router.to(wide)).softmax(-1).topk(2)
    gates = (best / best.sum(-1, True)).to(t.dtype).flatten()
    rows = x.flatten(0, 1)
    y = m.zeros_like(rows)
    for i, (up, down) in enumerate(zip(first, second, strict=True)):
        claims = (expert == i).flatten(1)
        room = max(2 * t.n.length // EXPERTS, 4)
        chosen = (claims & (claims.cumsum(1) <= room)).flatten().nonzero()[:, 0]
        hidden = (rows.index_select(0, chosen // 2) @ up).relu()
        y.index_add_(0, chosen // 2, hidden @ down * gates[chosen, None])
    return y.view_as(x)


def torch_rotary(t, m):
    half = t.n.d_model // 2
    wide = m.promote_types(t.dtype, m.float32)
    angle = m.outer(m.arange(t.n.length), 10000 ** (-m.arange(half, dtype=wide) / half))
    cos, sin = angle.cos().to(t.dtype), angle.sin().to(t.dtype)
    low, high = t.text.chunk(2, -1)
    return m.cat([low * cos - high * sin, low * sin + high * cos], -1)


def torch_bucket(t, m):
    """Of 16 buckets for each sign, 8 are exact and 8 cover the distances up to 128."""
    relative = t.column_ids - t.n.b // 2
    distance = relative.abs()
    far = (8 + (distance / 8).log2() * 2).long().clamp(max=15)
    return (relative > 0) * 16 + m.where(distance < 8, distance, far)


def multi_head(t):
    return t.n.heads, 0, t.n.d_kv


def talking_heads(t):
    return *[[(name, t.n.heads)] for name in ("key_heads", "heads", "value_heads")], *[t.n.d_kv] * 2


def bilinear(t):
    return ([t.dim("heads")],)


TRANSFORMER = {
    **transformer_layer("SelfAttention", multi_head, torch_multi_head),
    **transformer_layer("EncDecAttention", multi_head, torch_multi_head),
    **transformer_layer("LocalSelfAttention", lambda t: (RADIUS, *multi_head(t)), torch_local),
    **transformer_layer("TalkingHeadsSelfAttention", talking_heads, torch_talking),
    **transformer_layer("TalkingHeadsEncDecAttention", talking_heads, torch_talking),
    **transformer_layer("GeneralBilinearSelfAttention", bilinear, torch_bilinear),
    **transformer_layer("GeneralBilinearEncDecAttention", bilinear, torch_bilinear),
    **transformer_layer("DenseReluDense", lambda t: [t.n.d_ff], torch_feed_forward),
    **transformer_layer(
        "Conv1DLayer",
        lambda t: (3, t.n.d_model),
        lambda t, m, x: torch_conv(
            t, t.functional.pad(x, (0, 0, 2, 0)), *t.weights("3 d_model d_model")
        ),
    ),
    **transformer_layer(
        "SeparableConv1DLayer",
        lambda t: (-2, 0, t.n.d_model),
        lambda t, m, x: torch_separable(t, m, (2, 0)),
    ),
    **transformer_layer(
        "MoE1D",
        lambda t: (EXPERTS, 0.01, t.n.d_ff, t.n.length, 2),
        torch_experts,
        second_policy_train="all",
    ),
    "rotary_embedding": Case(
        lambda t, m: m.transformer.rotary_embedding(
            t.text, m.range(t.mesh, t.dim("length")), "d_model"
        ),
        torch_rotary,
    ),
    "relative_position_bucket": Case(
        lambda t, m: m.transformer.relative_position_bucket(t.column_ids - t.n.b // 2),
        torch_bucket,
        types=ONCE,
    ),
}


def stepping(make_updates, torch_step):
    """A case that changes one matrix of weights, whose gradient is an input."""

    def build(t, m):
        weights = m.get_variable(t.mesh, "weights", t.unit.shape, t.dtype)
        t.updates = make_updates(t, m, weights)

    def torch_call(t, m):
        (weights,) = t.weights("a b")
        torch_step(t, m, weights)

    return Case(build, torch_call)


def optimizer(name, arguments, torch_name, **options):
    def updates(t, m, weights):
        return getattr(m.optimize, name)(**arguments).apply_grads([t.unit], [weights])

    def step(t, m, weights):
        weights.grad = t.unit
        t.once(lambda: getattr(m.optim, torch_name)([weights], 0.01, **options)).step()

    return stepping(updates, step)


def torch_uncorrected_adam(t, m, weights):
    mean, square = t.once(lambda: m.zeros(2, *weights.shape, dtype=t.dtype).unbind())
    mean.lerp_(t.unit, 0.1)
    square.mul_(0.999).addcmul_(t.unit, t.unit, value=0.001)
    weights.addcdiv_(mean, square.sqrt().add_(1e-3), value=-0.01)


RATE = {"learning_rate": 0.01}
UPDATES = {
    "assign": stepping(lambda t, m, w: [m.assign(w, t.unit)], lambda t, m, w: w.copy_(t.unit)),
    "assign_add": stepping(
        lambda t, m, w: [m.assign_add(w, t.unit)], lambda t, m, w: w.add_(t.unit)
    ),
    "assign_sub": stepping(
        lambda t, m, w: [m.assign_sub(w, t.unit)], lambda t, m, w: w.sub_(t.unit)
    ),
    "SgdOptimizer": optimizer("SgdOptimizer", RATE, "SGD", fused=True),
    "MomentumOptimizer": optimizer(
        "MomentumOptimizer", RATE | {"momentum": 0.9}, "SGD", momentum=0.9, fused=True
    ),
    "AdamWOptimizer": optimizer("AdamWOptimizer", RATE, "AdamW", fused=True),
    "AdafactorOptimizer": optimizer(
        "AdafactorOptimizer", {"min_dim_size_to_factor": 1}, "Adafactor"
    ),
    "AdamWeightDecayOptimizer": stepping(
        lambda t, m, w: m.optimize.AdamWeightDecayOptimizer(0.01, epsilon=1e-3).apply_grads(
            [t.unit], [w]
        ),
        torch_uncorrected_adam,
    ),
    "clip_by_global_norm": Case(
        lambda t, m: m.optimize.clip_by_global_norm([t.unit], 1)[0],
        lambda t, m: t.unit / m.linalg.vector_norm(t.unit).clamp(min=1),
    ),
}

CASES = SIGNALS | LAYERS | TRANSFORMER | UPDATES
