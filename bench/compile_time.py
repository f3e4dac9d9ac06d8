"""Times graphs of 100,000 operations from their first line to their first result."""

import argparse
import sys
import time

import numpy as np

import einloom as el

LAYOUTS = {"unsplit": (None, None), "2x2": ("rows:2,cols:2", "a:rows,b:cols")}
TARGET_SECONDS = 5


def elementwise_chain(x, count):
    for _ in range(count // 2):
        x = el.tanh(x) + x
    return [x]


def layers_and_gradients(x, count):
    w = el.get_variable(x.mesh, "w", "b:8,c:8")
    for _ in range(count // 14):  # With its gradient, a layer has that many operations.
        x = x + el.einsum([el.tanh(el.einsum([x, w], "a,c")), w], "a,b")
    return el.gradients([el.reduce_sum(x)], [w])


def many_parts(x, count):
    entries = el.unstack(el.broadcast(x, [("c", count // 3), *x.shape]), "c")
    return [el.stack([el.sin(entry) for entry in entries], "c")]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--operations", type=int, default=100_000)
    count = parser.parse_args().operations
    slowest = 0
    for build in (elementwise_chain, layers_and_gradients, many_parts):
        start = time.perf_counter()
        x = el.placeholder(el.Mesh(el.Graph(), "mesh"), "x", "a:8,b:8")
        outputs = build(x, count)
        building = time.perf_counter() - start
        line = f"{build.__name__:22}{x.graph.to_string.count(chr(10)):8} operations"
        for label, layout in LAYOUTS.items():
            start = time.perf_counter()
            el.Runtime(x.graph, *layout).run(outputs, x=np.ones((8, 8), "float32"))
            seconds = building + time.perf_counter() - start
            slowest = max(slowest, seconds)
            line += f"  {label} {seconds:.2f} s"
        print(line, flush=True)
    if slowest > TARGET_SECONDS * count / 100_000:
        sys.exit(f"over the target of {TARGET_SECONDS} s for 100,000 operations")


if __name__ == "__main__":
    main()
