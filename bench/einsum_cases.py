"""The cases of the einsum benchmark: read from a file or drawn at random, with data and a check."""

import math
import random
from pathlib import Path
from typing import TypedDict

import ml_dtypes
import numpy as np


class Case(TypedDict):
    """An explicit equation, the size of each label, and the operands' type."""

    equation: str
    sizes: dict[str, int]
    dtype: str


# The largest error allowed, as a share of a typical element of the result.
TOLERANCES = {
    "float32": 2e-3,
    "float64": 1e-10,
    "complex64": 2e-3,
    "complex128": 1e-10,
    "bfloat16": 5e-2,
    "int8": 0,
}


def describe(case: Case) -> str:
    """The equation and its sizes, on one line."""
    sizes = case["sizes"]
    if len(set(sizes.values())) == 1:
        return f"{case['equation']} {max(sizes.values())}"
    return f"{case['equation']} " + ",".join(f"{label}:{size}" for label, size in sizes.items())


def read_cases(path: Path, dtype: str) -> list[Case]:
    """Reads lines such as `ij,jk->ik<TAB>i:2,j:3,k:4`. A line that starts with # is a comment."""
    cases = []
    for line in path.read_text().splitlines():
        if line.strip() and not line.startswith("#"):
            equation, sizes = line.split()
            pairs = (pair.split(":") for pair in sizes.split(","))
            cases.append(Case(equation=equation, sizes={k: int(n) for k, n in pairs}, dtype=dtype))
    return cases


# For each kind of equation, its groups of labels: which tensors have them (l and r are the
# operands, o is the output), the fewest and most labels, and the largest size.
ANY = 3000
KINDS = {
    "contraction": [("lo", 1, 3, ANY), ("ro", 1, 2, ANY), ("lr", 1, 2, ANY)],
    "batched": [("lro", 1, 2, 200), ("lo", 1, 2, 200), ("ro", 1, 2, 200), ("lr", 1, 2, 200)],
    "tiny matrices": [("lro", 1, 2, 100_000), ("lo", 1, 1, 9), ("ro", 1, 1, 9), ("lr", 1, 1, 9)],
    "tall and skinny": [("lo", 1, 2, 100_000), ("ro", 1, 1, 15), ("lr", 1, 2, 100)],
    "long sum": [("lo", 1, 1, 31), ("ro", 1, 1, 31), ("lr", 1, 3, 100_000)],
    "matrix-vector": [("lro", 0, 1, 100), ("lo", 1, 2, ANY), ("lr", 1, 2, ANY)],
    "outer or elementwise": [("lro", 0, 2, ANY), ("lo", 1, 2, ANY), ("ro", 0, 2, ANY)],
    "dot": [("lro", 0, 2, ANY), ("lr", 1, 3, ANY), ("l", 0, 1, 50)],
    "permutation": [("lo", 2, 5, ANY)],
    "reduction": [("lo", 1, 2, ANY), ("l", 1, 3, ANY)],
}


def draw_case(rng: random.Random, kind: str, dtype: str) -> Case:
    """Shuffled labels and odd sizes, with 0.1 to 8 million elements in the largest tensor."""
    while True:
        sizes: dict[str, int] = {}
        terms: dict[str, list[str]] = {"l": [], "r": [], "o": []}
        for owners, fewest, most, largest in KINDS[kind]:
            for _ in range(rng.randint(fewest, most)):
                label = chr(ord("a") + len(sizes))
                sizes[label] = int(math.exp(rng.uniform(math.log(2), math.log(largest)))) | 1
                for owner in owners:
                    terms[owner].append(label)
        for term in terms.values():
            rng.shuffle(term)
        left, right, output = ("".join(term) for term in terms.values())
        elements = max(math.prod(sizes[label] for label in term) for term in terms.values())
        is_view = not right and left == output
        if 1e5 <= elements <= 8e6 and math.prod(sizes.values()) <= 2e9 and not is_view:
            inputs = f"{left},{right}" if right else left
            return Case(equation=f"{inputs}->{output}", sizes=sizes, dtype=dtype)


def draw_cases(count: int, seed: int, dtype: str) -> list[Case]:
    """Random cases, of each kind in turn."""
    rng = random.Random(seed)
    kinds = list(KINDS)
    return [draw_case(rng, kinds[i % len(kinds)], dtype) for i in range(count)]


def make_operands(case: Case) -> list[np.ndarray]:
    """Random C-ordered operands. Their values repeat with a prime period, to be quick to make."""
    rng = np.random.default_rng(0)
    dtype = np.dtype(ml_dtypes.bfloat16 if case["dtype"] == "bfloat16" else case["dtype"])
    operands = []
    for term in case["equation"].split("->")[0].split(","):
        values = rng.uniform(-1, 1, (2, 100_003))
        values = values[0] + 1j * values[1] if dtype.kind == "c" else values[0]
        values = (values * 127 if dtype.kind == "i" else values).astype(dtype)
        shape = [case["sizes"][label] for label in term]
        operands.append(np.resize(values, shape))
    return operands


def is_right(case: Case, operands: list[np.ndarray], result: np.ndarray) -> bool:
    """Checks the shape, the order, and a sample of elements against sums in double precision."""
    inputs, output = case["equation"].split("->")
    terms, sizes = inputs.split(","), case["sizes"]
    if result.shape != tuple(sizes[label] for label in output) or not result.flags.c_contiguous:
        return False
    wide = np.result_type(np.float64, operands[0].dtype)
    summed = ",".join("".join(label for label in term if label not in output) for term in terms)
    typical = math.sqrt(math.prod(size for label, size in sizes.items() if label not in output))
    typical *= 3 ** (-len(terms) / 2)
    rng = random.Random(0)
    for _ in range(min(8, result.size)):
        at = {label: rng.randrange(sizes[label]) for label in output}
        parts = [
            np.asarray(operand[tuple(at.get(label, slice(None)) for label in term)], wide)
            for operand, term in zip(operands, terms, strict=True)
        ]
        expected = np.einsum(summed + "->", *parts)
        error = abs(result[tuple(at[label] for label in output)].astype(wide) - expected)
        if not error <= TOLERANCES[case["dtype"]] * max(typical, abs(expected)):
            return False
    return True
