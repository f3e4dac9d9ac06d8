"""Trains a classifier with one hidden layer on Fashion-MNIST, split over a 2x2 mesh."""

import argparse
import gzip
from pathlib import Path

import numpy as np
from tqdm import trange

import einloom as el

BATCH = 100


def load(folder, part):
    """The images, scaled to [0, 1], and the labels of "train" or "t10k"."""

    def read(kind, header_bytes):
        packed = (folder / f"{part}-{kind}-ubyte.gz").read_bytes()
        return np.frombuffer(gzip.decompress(packed), np.uint8, offset=header_bytes)

    images = read("images-idx3", 16).reshape(-1, 784) / np.float32(255)
    return images, read("labels-idx1", 8).astype(np.int32)


def build(mesh_shape, layout):
    """The training step, and a program that counts the right answers in a batch."""
    graph = el.Graph()
    mesh = el.Mesh(graph, "my_mesh")
    images = el.placeholder(mesh, "images", f"batch:{BATCH},pixels:784")
    labels = el.placeholder(mesh, "labels", f"batch:{BATCH}", "int32")

    hidden = el.layers.dense(images, "hidden:1024", activation=el.relu, name="hidden")
    logits = el.layers.dense(hidden, "classes:10", name="logits")
    loss = el.reduce_mean(el.layers.softmax_cross_entropy_with_logits(logits, labels, "classes"))
    right = el.reduce_sum(el.equal(el.argmax(logits, "classes"), labels))
    updates = el.optimize.AdamWOptimizer(1e-3).minimize(loss)

    runtime = el.Runtime(graph, mesh_shape, layout, seed=0)
    return runtime.compile([loss], updates), runtime.compile([right])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mesh", default="rows:2,cols:2")
    parser.add_argument("--layout", default="batch:rows,hidden:cols")
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--data", type=Path, default="/usr/share/datasets/fashion-mnist")
    options = parser.parse_args()
    if not options.data.is_dir():
        parser.error(f"{options.data} is missing: install dataset-fashion-mnist, or pass --data")

    images, labels = load(options.data, "train")
    test_images, test_labels = load(options.data, "t10k")
    step, count_right = build(options.mesh, options.layout)
    print(f"Mesh {options.mesh}, layout {options.layout}, {el.instruction_set()} kernels")

    random = np.random.default_rng(0)
    for epoch in range(1, options.epochs + 1):
        batches = random.permutation(len(images)).reshape(-1, BATCH)
        for i in trange(len(batches), desc=f"Epoch {epoch}", leave=False):
            (loss,) = step(images=images[batches[i]], labels=labels[batches[i]])
        tests = np.arange(len(test_images)).reshape(-1, BATCH)
        right = sum(count_right(images=test_images[i], labels=test_labels[i])[0] for i in tests)
        print(f"Epoch {epoch}: loss {loss:.3f}, test accuracy {right / len(test_images):.2%}")


if __name__ == "__main__":
    main()
