"""Compares the flops and search time of Einloom's contraction orders with opt_einsum's "auto".

opt_einsum counts the flops of both orders. Its time is that of the search alone, and Einloom's
that of the whole einsum_path call. Exits with 1 if Einloom loses on either at any size.
"""

import argparse
import statistics
import sys
import timeit

import numpy as np
import opt_einsum

import einloom as el

NO_LIMIT = 2**62


def random_network(rng, count):
    """A connected network with 3 to 5 labels per operand on average, and a few output labels."""
    terms = [[] for _ in range(count)]
    holders = [(i, rng.integers(i)) for i in range(1, count)]
    extra = rng.integers(3, 6) * count // 2 - len(holders)
    holders += [rng.choice(count, rng.choice([2] * 9 + [3]), replace=False) for _ in range(extra)]
    open_ends = [(rng.integers(count),) for _ in range(rng.integers(4))]
    sizes = {}
    for operands in open_ends + holders:
        label = opt_einsum.get_symbol(len(sizes))
        sizes[label] = int(rng.integers(2, 7))
        for operand in operands:
            terms[operand].append(label)
    return terms, list(sizes)[: len(open_ends)], sizes


def compare(terms, output, sizes):
    """Einloom's flops over opt_einsum's, then the seconds that each search takes."""
    equation = ",".join(map("".join, terms)) + "->" + "".join(output)
    shapes = [[sizes[label] for label in term] for term in terms]
    operands = [np.broadcast_to(np.float32(1), shape) for shape in shapes]
    sets = [frozenset(term) for term in terms]

    def ours():
        return el.einsum_path(equation, *operands, memory_limit=NO_LIMIT).path

    def theirs():
        return opt_einsum.paths.auto(sets, frozenset(output), sizes)

    def flops(path):
        return opt_einsum.contract_path(equation, *shapes, shapes=True, optimize=path)[1].opt_cost

    seconds = [min(timeit.repeat(search, number=1, repeat=3)) for search in (ours, theirs)]
    return float(flops(ours()) / flops(theirs())), *seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--operands", type=int, nargs="+", default=[10, 12, 15, 20, 50, 100, 200])
    parser.add_argument("--networks", type=int, default=20, help="of each size")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    rng = np.random.default_rng(arguments.seed)
    print("operands  flops/auto's     worst  einloom ms  auto ms  speed-up  (geometric means)")
    passed = True
    for count in arguments.operands:
        rows = [compare(*random_network(rng, count)) for _ in range(arguments.networks)]
        ratio, ours, theirs = map(statistics.geometric_mean, zip(*rows, strict=True))
        print(
            f"{count:8}  {ratio:12.3g}  {max(rows)[0]:8.3g}  {ours * 1e3:10.3f}"
            f"  {theirs * 1e3:7.3f}  {theirs / ours:8.1f}"
        )
        passed &= ratio <= 1 and ours < theirs
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
