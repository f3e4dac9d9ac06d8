"""Times a language model's training step: forward, backward and AdamW.

    python bench/lm_step.py plain|talking float32|bfloat16 [--device cuda] [--peers-python PYTHON]

The model has pre-norm layers of causal attention and a relu feed-forward part, learned positions
and an untied output. Talking heads are mixed before and after the softmax. In bfloat16 the weights
stay float32. Without --peers-python, Einloom is timed alone. The last line is its seconds per step.
"""

import argparse
import resource
import statistics
import time
import timeit
from types import SimpleNamespace

import harness
import numpy as np

PEERS = ("torch", "torch-compiled", "jax")
SIZES = {"batch": 16, "length": 256, "layers": 4, "d_model": 256, "d_ff": 1024, "heads": 8}
SIZES |= {"d_kv": 32, "vocab": 256}
RATE = 3e-4


def einloom_step(c, inputs, targets):
    import einloom as el
    from einloom import transformer as tr

    if c.attention == "plain":
        attention = tr.SelfAttention(num_heads=c.heads, key_value_size=c.d_kv)
    else:
        heads = {f"{k}_heads_dims": [(f"{k}_heads", c.heads)] for k in ("key", "softmax", "value")}
        attention = tr.TalkingHeadsSelfAttention(**heads, key_size=c.d_kv, value_size=c.d_kv)
    model = tr.Unitransformer(
        tr.LayerStack([attention, tr.DenseReluDense(hidden_size=c.d_ff)], num_layers=c.layers),
        d_model=c.d_model,
        input_vocab_size=c.vocab,
        output_vocab_size=c.vocab,
        max_length=c.length,
        z_loss=0.0,
    )
    mesh = el.Mesh(el.Graph(), "mesh")
    shape = [("batch", c.batch), ("length", c.length)]
    x, y = (el.placeholder(mesh, name, shape, "int32") for name in "xy")
    dtype = el.VariableDType(activation_dtype=c.dtype)
    _, loss = model.call_simple(x, y, compute_loss=True, variable_dtype=dtype)
    updates = el.optimize.AdamWOptimizer(RATE).minimize(loss)
    step = el.Runtime(mesh.graph, device=c.device).compile([loss], updates)
    return lambda: float(step(x=inputs, y=targets)[0])


def initial_weights(c):
    """The peers' weights, by name."""
    random = np.random.default_rng(0)
    d, width = c.d_model, c.heads * c.d_kv
    layer = {"qkv": (d, 3 * width), "o": (width, d), "wi": (d, c.d_ff), "wo": (c.d_ff, d)}
    if c.attention == "talking":
        layer |= {"before": (c.heads, c.heads), "after": (c.heads, c.heads)}
    shapes = {"tokens": (c.vocab, d), "positions": (c.length, d), "logits": (d, c.vocab)}
    shapes |= {f"{name}{n}": shape for n in range(c.layers) for name, shape in layer.items()}
    weights = {k: random.standard_normal(s, np.float32) / s[0] ** 0.5 for k, s in shapes.items()}
    return weights | {f"norm{n}": np.ones(d, np.float32) for n in range(2 * c.layers + 1)}


def peer_logits(c, w, inputs, norm, attend, relu):
    """The model, in what PyTorch and JAX have in common."""
    x = w["tokens"][inputs] + w["positions"]
    for n in range(c.layers):
        qkv = (norm(x, w[f"norm{2 * n}"]) @ w[f"qkv{n}"]).reshape(c.batch, c.length, 3, c.heads, -1)
        y = attend(qkv, w.get(f"before{n}"), w.get(f"after{n}"))
        x = x + y.swapaxes(1, 2).reshape(c.batch, c.length, -1) @ w[f"o{n}"]
        x = x + relu(norm(x, w[f"norm{2 * n + 1}"]) @ w[f"wi{n}"]) @ w[f"wo{n}"]
    return norm(x, w[f"norm{2 * c.layers}"]) @ w["logits"]


def torch_step(c, inputs, targets, compiled):
    import torch
    from torch.nn import functional

    weights = initial_weights(c)
    weights = {k: torch.tensor(w, requires_grad=True, device=c.device) for k, w in weights.items()}
    optimizer = torch.optim.AdamW(weights.values(), RATE, fused=True)
    inputs, targets = (torch.from_numpy(x).long().to(c.device) for x in (inputs, targets))
    future = torch.ones(c.length, c.length, dtype=torch.bool, device=c.device).triu(1)

    def norm(x, scale):
        return functional.rms_norm(x, (c.d_model,), scale, 1e-6)

    def mix(x, matrix):
        return (matrix.T.expand(c.batch, -1, -1) @ x.flatten(2)).view(x.shape)

    def attend(qkv, before, after):
        q, k, v = (x.transpose(1, 2) for x in qkv.unbind(2))
        if before is None:
            return functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        logits = mix(q * c.d_kv**-0.5 @ k.mT, before).masked_fill(future, -torch.inf)
        return mix(logits.softmax(-1), after) @ v

    def forward():
        w = {k: w.to(getattr(torch, c.dtype)) for k, w in weights.items()}
        logits = peer_logits(c, w, inputs, norm, attend, torch.relu)
        return functional.cross_entropy(logits.float().flatten(0, 1), targets.flatten())

    if compiled:  # On a GPU, with CUDA graphs.
        forward = torch.compile(forward, mode="reduce-overhead" if c.device == "cuda" else None)

    def step():
        optimizer.zero_grad()
        loss = forward()
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def jax_step(c, inputs, targets):
    import jax
    import jax.numpy as jnp

    if c.dtype == "float32":  # On a GPU, its default would round to TensorFloat-32.
        jax.config.update("jax_default_matmul_precision", "highest")

    def norm(x, scale):
        wide = x.astype("float32")
        return (wide * jax.lax.rsqrt((wide**2).mean(-1, keepdims=True) + 1e-6) * scale).astype(
            x.dtype
        )

    def mix(x, matrix):
        return x if matrix is None else jnp.einsum("bhij,hg->bgij", x, matrix)

    def attend(qkv, before, after):
        if before is None and c.device == "cuda" and c.dtype != "float32":
            q, k, v = jnp.moveaxis(qkv, 2, 0)
            y = jax.nn.dot_product_attention(q, k, v, is_causal=True, implementation="cudnn")
            return y.swapaxes(1, 2)
        q, k, v = qkv.transpose(2, 0, 3, 1, 4)
        logits = mix(q * c.d_kv**-0.5 @ k.mT, before)
        logits = jnp.where(jnp.tri(c.length, dtype=bool), logits, -jnp.inf)
        return mix(jax.nn.softmax(logits), after) @ v

    def forward(weights, x, y):
        w = {k: w.astype(c.dtype) for k, w in weights.items()}
        log_p = jax.nn.log_softmax(
            peer_logits(c, w, x, norm, attend, jax.nn.relu).astype("float32")
        )
        return -jnp.take_along_axis(log_p, y[..., None], -1).mean()

    def update(state, x, y):
        p, m, v, t = state
        loss, g = jax.value_and_grad(forward)(p, x, y)
        m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, g)
        v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, g)
        rate, scale = RATE / (1 - 0.9**t), 1 / (1 - 0.999**t)
        p = jax.tree.map(
            lambda p, m, v: p * (1 - RATE / 100) - rate * m / (jnp.sqrt(v * scale) + 1e-8), p, m, v
        )
        return (p, m, v, t + 1), loss

    update = jax.jit(update, donate_argnums=0)
    start = jax.tree.map(jnp.array, initial_weights(c))
    state = (start, *(jax.tree.map(jnp.zeros_like, start) for _ in "mv"), jnp.float32(1))
    data = jnp.array(inputs), jnp.array(targets)

    def step():
        nonlocal state
        state, loss = jax.block_until_ready(update(state, *data))
        return float(loss)

    return step


def warm_step(engine, case):
    """The step, after a few in which the loss fell, and the seconds that the first one took."""
    c = SimpleNamespace(**case)
    tokens = np.random.default_rng(0).integers(1, c.vocab, (c.batch, c.length + 1), np.int32)
    data = tokens[:, :-1].copy(), tokens[:, 1:].copy()
    __import__(engine.split("-")[0])  # Not part of the time to the first step.
    start = time.perf_counter()
    if engine.startswith("torch"):
        step = torch_step(c, *data, compiled=engine != "torch")
    else:
        step = {"einloom": einloom_step, "jax": jax_step}[engine](c, *data)
    first_loss = step()
    first = time.perf_counter() - start
    for _ in range(1 if c.device == "cpu" else 10):  # CUDA graphs are recorded in later calls.
        loss = step()
    if not loss < first_loss:
        raise RuntimeError(f"the loss went from {first_loss} to {loss}")
    return step, first


def measure(engine, case):
    step, first = warm_step(engine, case)
    times = timeit.repeat(step, number=1, repeat=case["steps"])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return statistics.median(times), peak, first


def main():
    harness.serve(measure)
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("attention", choices=["plain", "talking"])
    parser.add_argument("dtype", choices=["float32", "bfloat16"])
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    for name, size in (SIZES | {"steps": 9}).items():
        flag = "--" + name.replace("_", "-")
        parser.add_argument(flag, type=int, default=size, metavar="N", help=f"(default: {size})")
    harness.add_arguments(parser, PEERS)
    parser.set_defaults(peers_python=None)
    arguments = parser.parse_args()

    peers = arguments.peers if arguments.peers_python else []
    print(f"{'engine':16}{'s per step':>12}{'peak MiB':>10}{'s to the first step':>21}")
    seconds = {}
    for engine in [*peers, harness.OWN_ENGINE]:
        [answer] = harness.run_engine(engine, [vars(arguments)], arguments.peers_python)
        seconds[engine], peak, first = answer
        print(f"{engine:16}{seconds[engine]:12.5f}{peak:10.0f}{first:21.2f}", flush=True)
    own = seconds.pop(harness.OWN_ENGINE)
    if seconds:
        print(f"{min(seconds.values()) / own:.2f} times as fast as the fastest peer")
    print(f"median seconds per step: {own:.5f}")


if __name__ == "__main__":
    main()
