"""Times each operation, on a small and a large float32 input, beside NumPy and PyTorch.

Einloom's time is that of calling a compiled program on NumPy arrays. Every engine makes a new
result, so views are copied, and the engines' results are compared.
"""

import argparse
import importlib
import re
import sys

import harness
import numpy as np
from operation_cases import CASES, RANDOM_CASES, make_input

ENGINES = ["einloom", "numpy", "torch"]
SIZES = {"small": (24, 40), "large": (2000, 3000)}
LEAST_RATIO = 0.8


class Inputs:
    """Makes each input when a case first asks for it."""

    def __init__(self, engine, module, rows, columns):
        self.engine, self.module, self.rows, self.columns = engine, module, rows, columns
        self.shape = (rows, columns)
        self.feeds = {}
        if engine == "einloom":
            self.mesh = module.Mesh(module.Graph(), "mesh")
            self.shape = [("a", rows), ("b", columns)]

    def __getattr__(self, name):
        value, names = make_input(name, self.rows, self.columns)
        if self.engine == "einloom":
            self.feeds[name] = value
            dims = list(zip(names, value.shape, strict=True))
            value = self.module.placeholder(self.mesh, name, dims, value.dtype)
        elif self.engine == "torch":
            value = self.module.from_numpy(value)
        setattr(self, name, value)
        return value


def as_list(result):
    return list(result) if isinstance(result, (list, tuple)) else [result]


def measure(engine, case):
    """The seconds of a call, and a number that sums up its first result."""
    name, size = case
    build = (CASES | RANDOM_CASES)[name][ENGINES.index(engine)]
    if build is None:
        return None
    module = importlib.import_module(engine)
    inputs = Inputs(engine, module, *size)
    if engine == "einloom":
        program = module.Runtime(inputs.mesh.graph).compile(as_list(build(inputs, module)))
    call = (
        (lambda: program(**inputs.feeds)) if engine == "einloom" else lambda: build(inputs, module)
    )
    sample = np.asarray(as_list(call())[0]).ravel()[::7][:5000]
    digest = float(np.abs(sample) @ np.linspace(1, 2, sample.size))
    return harness.median_seconds(call, budget=0.03, samples=3), digest


def main():
    harness.serve(measure)
    parser = argparse.ArgumentParser(description=__doc__)
    harness.add_arguments(parser, ENGINES[1:])
    parser.add_argument("--only", default="", help="a regular expression for the cases' names")
    arguments = parser.parse_args()
    names = [name for name in CASES | RANDOM_CASES if re.search(arguments.only, name)]
    cases = [(name, size) for name in names for size in SIZES.values()]
    engines = ["einloom", *arguments.peers]
    answers = [harness.run_engine(engine, cases, arguments.peers_python) for engine in engines]

    ratios = {label: {} for label in SIZES}
    heading = "".join(f"{engine:>10}" for engine in engines) + f"{'ratio':>7}"
    print(f"{'microseconds':24}" + "".join(f"{label:>{len(heading)}}" for label in SIZES))
    print(" " * 24 + heading * len(SIZES))
    rows = zip(*answers, strict=True)
    for name in names:
        line = f"{name:24}"
        for label in SIZES:
            own, *peers = row = next(rows)
            for _, digest in filter(None, peers):
                if name in CASES and not np.isclose(own[1], digest, rtol=1e-3):
                    sys.exit(f"{name}: the engines' results differ")
            line += "".join(f"{1e6 * cell[0]:10.1f}" if cell else f"{'-':>10}" for cell in row)
            if any(peers):
                ratios[label][name] = min(filter(None, peers))[0] / own[0]
            line += f"{ratios[label].get(name, np.nan):7.2f}"
        print(line)
    for label, found in ratios.items():
        if found:
            worst = min(found, key=found.get)
            print(
                f"{label}: geometric mean {harness.geometric_mean(found.values()):.2f}x the faster "
                f"peer over {len(found)} cases; worst {found[worst]:.2f}x ({worst})"
            )
    if slow := [name for name, ratio in ratios["large"].items() if ratio < LEAST_RATIO]:
        sys.exit(f"under {LEAST_RATIO}x on large inputs: {', '.join(slow)}")


if __name__ == "__main__":
    main()
