"""Times the demo's training step (784-1024-10, batch 100, AdamW) against PyTorch and JAX.

Every engine starts from the same weights, takes NumPy batches and returns its loss as a number.
"""

import argparse
import sys

import harness
import numpy as np

PEERS = ["torch", "torch-compiled", "jax"]
LAYOUTS = {"einloom": (None, None), "einloom-2x2": ("rows:2,cols:2", "batch:rows,hidden:cols")}
TARGET = 1.3


def einloom_step(weights, batch, mesh_shape, layout):
    import einloom as el

    mesh = el.Mesh(el.Graph(), "mesh")
    x = el.placeholder(mesh, "x", [("batch", batch), ("pixels", len(weights[0]))])
    y = el.placeholder(mesh, "y", [("batch", batch)], "int32")
    hidden, classes = zip(["hidden", "classes"], weights[1].shape, strict=True)
    h = el.layers.dense(x, hidden, activation=el.relu, kernel_initializer=weights[0])
    logits = el.layers.dense(h, classes, kernel_initializer=weights[1])
    loss = el.reduce_mean(el.layers.softmax_cross_entropy_with_logits(logits, y, classes))
    updates = el.optimize.AdamWOptimizer(1e-3).minimize(loss)
    step = el.Runtime(mesh.graph, mesh_shape, layout).compile([loss], updates)
    return lambda x, y: float(step(x=x, y=y)[0])


def torch_step(weights, compiled):
    import torch

    layers = [torch.nn.Linear(*w.shape) for w in weights]
    for layer, w in zip(layers, weights, strict=True):
        layer.weight.data = torch.tensor(w.T.copy())
        layer.bias.data.zero_()
    model = torch.nn.Sequential(layers[0], torch.nn.ReLU(), layers[1])
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3, fused=True)

    def forward(x, y):
        return torch.nn.functional.cross_entropy(model(x), y.long())

    forward = torch.compile(forward) if compiled else forward

    def step(x, y):
        optimizer.zero_grad()
        loss = forward(torch.from_numpy(x), torch.from_numpy(y))
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def jax_step(weights):
    import jax
    import jax.numpy as jnp

    def forward(p, x, y):
        logits = jax.nn.relu(x @ p[0] + p[2]) @ p[1] + p[3]
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), y[:, None], 1).mean()

    def update(state, x, y):
        p, m, v, t = state
        loss, g = jax.value_and_grad(forward)(p, x, y)
        m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, g)
        v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, g)
        rate, scale = 1e-3 / (1 - 0.9**t), 1 / (1 - 0.999**t)
        p = jax.tree.map(
            lambda p, m, v: p * (1 - 1e-5) - rate * m / (jnp.sqrt(v * scale) + 1e-8), p, m, v
        )
        return (p, m, v, t + 1), loss

    update = jax.jit(update, donate_argnums=0)
    start = [*map(jnp.array, weights), *(jnp.zeros(w.shape[1]) for w in weights)]
    state = (start, *(jax.tree.map(jnp.zeros_like, start) for _ in "mv"), jnp.float32(1))

    def step(x, y):
        nonlocal state
        state, loss = jax.block_until_ready(update(state, x, y))
        return float(loss)

    return step


def measure(engine, sizes):
    batch, pixels, hidden, classes = sizes
    random = np.random.default_rng(0)
    shapes = [(pixels, hidden), (hidden, classes)]
    weights = [np.float32(random.normal(0, s[0] ** -0.5, s)) for s in shapes]
    images = random.random((50, batch, pixels), np.float32)
    labels = random.integers(classes, size=(50, batch), dtype=np.int32)
    if engine in LAYOUTS:
        step = einloom_step(weights, batch, *LAYOUTS[engine])
    else:
        step = jax_step(weights) if engine == "jax" else torch_step(weights, engine != "torch")
    losses = [step(x, y) for x, y in zip(images, labels, strict=True)]
    order = iter(random.integers(50, size=10**6))

    def next_step():
        i = next(order)
        step(images[i], labels[i])

    return {"seconds": harness.median_seconds(next_step, budget=1), "losses": losses[:5]}


def main():
    harness.serve(measure)
    parser = argparse.ArgumentParser(description=__doc__)
    harness.add_arguments(parser, PEERS)
    parser.add_argument(
        "--sizes",
        type=int,
        nargs=4,
        default=[100, 784, 1024, 10],
        metavar=("BATCH", "PIXELS", "HIDDEN", "CLASSES"),
    )
    parser.add_argument(
        "--rounds", type=int, default=3, help="keep each engine's best median of these"
    )
    options = parser.parse_args()
    engines = [*LAYOUTS, *options.peers]
    rounds = [
        {e: harness.run_engine(e, [options.sizes], options.peers_python)[0] for e in engines}
        for _ in range(options.rounds)
    ]
    results = {e: min((run[e] for run in rounds), key=lambda r: r["seconds"]) for e in engines}
    fastest = min((results[peer]["seconds"] for peer in options.peers), default=np.nan)
    for engine, result in results.items():
        np.testing.assert_allclose(result["losses"], results["einloom"]["losses"], rtol=1e-3)
        print(f"{engine:16}{result['seconds'] * 1e3:8.3f} ms{fastest / result['seconds']:7.2f}x")
    if any(fastest / results[engine]["seconds"] < TARGET for engine in LAYOUTS):
        sys.exit(f"Under the target of {TARGET}x the fastest peer")


if __name__ == "__main__":
    main()
