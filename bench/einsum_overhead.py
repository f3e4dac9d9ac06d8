"""Measures what an einsum call costs apart from its arithmetic. Exits with 1 on a missed target."""

import itertools
import resource
import statistics
import string
import sys
import time
import timeit

import numpy as np

import einloom as el

TINY_CASES = [
    ("i,i", (3,), (3,)),
    ("ij->", (3, 3)),
    ("ii", (3, 3)),
    ("i,j->ij", (3,), (3,)),
    ("ij,j->i", (3, 3), (3,)),
    ("ij,jk->ik", (2, 2), (2, 2)),
    ("ij,jk->ik", (4, 4), (4, 4)),
    ("...ij,...jk->...ik", (2, 3, 3), (2, 3, 3)),
    ("ijk,jl->il", (2, 2, 2), (2, 2)),
    ("i,ij,j", (3,), (3, 3), (3,)),
    ("ab,bc,cd->ad", (2, 2), (2, 2), (2, 2)),
]
PLANNING_TARGET_SECONDS = 0.2e-3
GROWTH_TARGET_MIB = 1


def repeated_calls():
    print(f"{'repeated call':20}{'shapes':26}einloom µs  numpy µs  speed-up")
    passed = True
    for equation, *shapes in TINY_CASES:
        operands = {f"x{i}": np.random.default_rng(i).random(s) for i, s in enumerate(shapes)}
        call = f"einsum({equation!r}, {', '.join(operands)})"
        timers = [timeit.Timer(call, globals={"einsum": m.einsum, **operands}) for m in (el, np)]
        rounds = [[timer.timeit(2000) / 2000 for timer in timers] for _ in range(21)]
        ours, numpy = map(statistics.median, zip(*rounds, strict=True))
        sizes = " ".join("x".join(map(str, shape)) for shape in shapes)
        print(f"{equation:20}{sizes:26}{ours * 1e6:10.2f}{numpy * 1e6:10.2f}{numpy / ours:10.2f}")
        passed &= ours <= numpy
    return passed


def seconds_of(equation, operands):
    start = time.perf_counter()
    el.einsum(equation, *operands)
    return time.perf_counter() - start


def first_calls():
    """Planning is what the first call of an equation takes beyond the second."""
    rng = np.random.default_rng(0)
    planning = []
    for _ in range(1000):
        letters = rng.choice(list(string.ascii_letters), 6, replace=False)
        sizes = dict(zip(letters, rng.integers(2, 10, 6), strict=True))
        terms = ["".join(rng.choice(letters, rng.integers(1, 6), replace=False)) for _ in range(2)]
        kept = [x for x in rng.permutation(letters) if x in "".join(terms) and rng.random() < 0.6]
        equation = ",".join(terms) + "->" + "".join(kept)
        operands = [rng.random([sizes[x] for x in term], np.float32) for term in terms]
        planning.append(seconds_of(equation, operands) - seconds_of(equation, operands))
    median, slow = np.percentile(planning, [50, 99])
    print(f"planning a new equation: median {median * 1e6:.0f} µs, 99% under {slow * 1e6:.0f} µs")
    return slow < PLANNING_TARGET_SECONDS


def peak_mib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def distinct_shapes():
    x = np.ones((50, 50), np.float32)
    shapes = np.random.default_rng(0).permutation(list(itertools.product(range(1, 51), repeat=3)))
    peaks = []
    for batch in (shapes[:10_000], shapes[10_000:110_000]):
        for m, k, n in batch:
            el.einsum("ij,jk->ik", x[:m, :k], x[:k, :n])
        peaks.append(peak_mib())
    print(f"peak memory: {peaks[0]:.1f} MiB after 10,000 shapes, {peaks[1]:.1f} after 100,000 more")
    return peaks[1] - peaks[0] < GROWTH_TARGET_MIB


if __name__ == "__main__":
    sys.exit(0 if all([repeated_calls(), first_calls(), distinct_shapes()]) else 1)
