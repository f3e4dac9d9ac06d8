"""A byte-level language model whose two LSTM layers live on different meshes."""

import argparse
from pathlib import Path

import numpy as np

import einloom as el

BATCH, LENGTH = 32, 64


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, nargs="?", default=Path(__file__).parents[1] / "LICENSE")
    parser.add_argument("--steps", type=int, default=300)
    options = parser.parse_args()
    text = np.frombuffer(options.text.read_bytes(), np.uint8)
    if len(text) < 20 * LENGTH:
        parser.error(f"the text needs at least {20 * LENGTH} bytes")
    training, held_out = np.split(text, [len(text) * 9 // 10])

    graph = el.Graph()
    lower, upper = el.Mesh(graph, "lower"), el.Mesh(graph, "upper")
    inputs = el.placeholder(lower, "inputs", f"batch:{BATCH},time:{LENGTH}", "int32")
    targets = el.placeholder(upper, "targets", inputs.shape, "int32")
    table = el.get_variable(
        lower, "embedding", "byte:256,features:32", initializer=el.initializers.random_normal()
    )
    hidden, _ = el.layers.lstm(
        el.gather(table, inputs, "byte"), "time", "units:96", 2, meshes=[lower, upper]
    )
    logits = el.layers.dense(hidden, "byte:256")
    nats = el.layers.softmax_cross_entropy_with_logits(logits, targets, "byte")
    bits = el.reduce_mean(nats) / np.log(2)

    meshes = {
        "lower": el.MeshOptions("all:2", "batch:all", processors=[0, 1]),
        "upper": el.MeshOptions("all:2", "units:all", processors=[2, 3]),
    }
    runtime = el.Runtime(graph, meshes=meshes)
    train = runtime.compile([bits], el.optimize.AdamWOptimizer(5e-3).minimize(bits))
    random = np.random.default_rng(0)

    def draw(part):
        rows = part[random.integers(len(part) - LENGTH, size=(BATCH, 1)) + np.arange(LENGTH + 1)]
        return {"inputs": rows[:, :-1], "targets": rows[:, 1:]}

    print("| Step | Training, bits per byte | Held out |\n|---|---|---|")
    for step in range(1, options.steps + 1):
        (loss,) = train(**draw(training))
        if step in (1, options.steps) or step % 100 == 0:
            print(f"| {step} | {loss:.2f} | {runtime.run([bits], **draw(held_out))[0]:.2f} |")


if __name__ == "__main__":
    main()
