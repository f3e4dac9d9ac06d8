"""Resident memory over many training steps, and over many einsum calls with distinct shapes.

The first tenth of each run fills the caches. The rest may add less than a mebibyte.
"""

import argparse
import itertools
import resource
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

import einloom as el

MEBIBYTE = 1 << 20
EQUATIONS = ["abc,cd->dab", "abc,acd->abd", "ab,bc,cd->ad", "abcd->ca", "aab,bc,d->cd"]


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def training() -> Callable[[], object]:
    """A step on four processors, with a feed, dropout, a Python callback and Adam."""
    mesh = el.Mesh(el.Graph(), "mesh")
    x = el.placeholder(mesh, "x", "batch:8,io:16")
    hidden = el.layers.dense(el.cwise(np.tanh, [x]), "hidden:32", activation=el.gelu)
    y = el.layers.dense(el.dropout(hidden, True, rate=0.1), "io:16")
    loss = el.reduce_mean(el.square(y - x))
    updates = el.optimize.AdamWOptimizer(1e-3).minimize(loss)
    runtime = el.Runtime(mesh.graph, "rows:2,cols:2", "batch:rows,hidden:cols")
    step = runtime.compile([loss], updates)
    random = np.random.default_rng(0)
    return lambda: step(x=random.normal(size=(8, 16)))


def einsums() -> Callable[[], object]:
    """Calls of which no two have the same equation and shapes."""
    sizes = np.random.default_rng(0).permutation(list(itertools.product(range(1, 19), repeat=4)))
    elements = np.ones(18**4, np.float32)
    cases = iter(zip(itertools.cycle(EQUATIONS), sizes.tolist()))

    def call() -> object:
        equation, own = next(cases)
        terms = equation.partition("->")[0].split(",")
        shapes = [[own["abcd".index(label)] for label in term] for term in terms]
        return el.einsum(equation, *(np.ndarray(shape, np.float32, elements) for shape in shapes))

    return call


def graphs() -> Callable[[], object]:
    """Builds, runs and drops a graph, whose callback holds one of its tensors."""

    def call() -> object:
        x = el.get_variable(el.Mesh(el.Graph(), "mesh"), "x", "i:5")
        return el.cwise(lambda array: array * x.size, [x]).numpy()

    return call


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=100_000, help="at most 100,000")
    calls = parser.parse_args().calls
    grew = []
    for make in (training, einsums, graphs):
        call = make()
        sizes = []
        for _ in range(10):
            for _ in range(calls // 10):
                call()
            sizes.append(resident_bytes() / MEBIBYTE)
        print(f"{make.__name__}, {calls} calls, MiB:", *(f"{size:.1f}" for size in sizes))
        if sizes[-1] - sizes[0] >= 1:
            grew.append(make.__name__)
    sys.exit(f"Memory grew: {', '.join(grew)}" if grew else 0)


if __name__ == "__main__":
    main()
