"""Times every operation and layer beside PyTorch, checks the results, and lists the worst ratios.

Each case runs forward and backward, in each float type, on tiny, odd and large shapes, unsplit and
on a 2x2 mesh. Einloom's time is that of a compiled program, called from Python and from a loop in
C++. A ratio is PyTorch's time, which has no mesh, over Einloom's from Python.
"""

import argparse
import csv
import itertools
import json
import re
import sys
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import harness
import numpy as np
import sweep_engines
import sweep_layers
import sweep_operations
from sweep_inputs import FLOATS, SHAPES

CASES = sweep_operations.CASES | sweep_layers.CASES
PASSES = ("forward", "backward")
LAYOUTS = ("unsplit", "mesh")
# Seconds for which a row is timed.
BUDGETS = {"tiny": 0.0005, "odd": 0.001, "large": 0.004}
LATER_BUDGET = 0.015
LEAST_RATIO = 0.8
LEAST_MEAN = 1.5
# Of a sample's norm. Both engines round, each in its own order.
TOLERANCES = {"float16": 2e-2, "bfloat16": 1e-1, "float32": 1e-3, "float64": 1e-6}


class Row(NamedTuple):
    shape: str
    dtype: str
    name: str
    direction: str
    layout: str

    def for_peer(self):
        return self._replace(layout="unsplit")

    def __str__(self):
        return f"{self.name} {self.direction} {self.dtype} {self.shape} {self.layout}"


def measure(engine, question):
    row, budget = Row(*question[0]), question[1]
    flags = row.direction == "backward", row.layout == "mesh"
    try:
        return sweep_engines.measure(engine, CASES[row.name], row.dtype, row.shape, *flags, budget)
    except Exception as error:  # One broken case must not lose the others' times.
        return {"error": f"{engine}: {error!r}"}


def run(rows, peers, python, turns):
    """Einloom's answers, each with PyTorch's time. PyTorch's own are added to `peers`.

    The engines take turns, so that a change in the machine's speed meets both. A disturbance lasts
    seconds, so a row that looks slow gets its further turns after all the others. It keeps the
    one with the median ratio.
    """
    answers, cached = defaultdict(list), set(peers)
    ours, theirs = harness.Worker("einloom", python), harness.Worker("torch", python)
    with closing(ours), closing(theirs):
        for turn in range(turns):
            for peer_row, group in itertools.groupby(rows, Row.for_peer):
                budget = LATER_BUDGET if turn else BUDGETS[peer_row.shape]
                own = {row: answer for row in group if (answer := ours.ask([row, budget]))}
                if own and peer_row not in cached:
                    peers[peer_row] = theirs.ask([peer_row, budget])
                for row, answer in own.items():
                    answers[row].append(answer | {"peer": (peers[peer_row] or {}).get("seconds")})
            if turn == 0:
                rows = slow_rows(ratios_of({row: found[0] for row, found in answers.items()}))
    for row in rows:
        answers[row].sort(key=ratio_of)
    return {row: found[len(found) // 2] for row, found in answers.items()}


def agree(ours, theirs, tolerance):
    return [len(x) for x in ours] == [len(x) for x in theirs] and all(
        x[-1] == y[-1]
        and np.linalg.norm(np.subtract(x, y)) <= tolerance * max(np.linalg.norm(y[:-1]), 1e-3)
        for x, y in zip(ours, theirs, strict=True)
    )


def fault_of(row, own, peers):
    """What is wrong with a row. Where PyTorch sums in a half type, its float64 result decides."""
    peer = peers[row.for_peer()]
    for answer in filter(None, (own[row], peer)):
        if "error" in answer:
            return answer["error"]
    case = CASES[row.name]
    if not case.compared or (case.has_ties and row.dtype.endswith("16")):
        return None
    references = [peer, peers.get(row.for_peer()._replace(dtype="float64"))]
    samples = [answer["sample"] for answer in references if answer and "sample" in answer]
    if samples and not any(agree(own[row]["sample"], s, TOLERANCES[row.dtype]) for s in samples):
        return "the engines' results differ"
    return None


def ratio_of(answer, key="seconds"):
    """Zero if an engine has no time."""
    return answer["peer"] / answer[key] if answer["peer"] and key in answer else 0


def ratios_of(own, key="seconds"):
    return {row: ratio for row, answer in own.items() if (ratio := ratio_of(answer, key))}


def slow_rows(ratios):
    return [row for row, ratio in ratios.items() if row.shape == "large" and ratio < LEAST_RATIO]


def print_means(own):
    ratios = ratios_of(own)
    groups = {"all": ratios, "all, from C++": ratios_of(own, "native_seconds")}
    for label in FLOATS + PASSES + LAYOUTS:
        groups[label] = {row: ratio for row, ratio in ratios.items() if label in row}
    print(f"{'geometric mean (worst)':24}" + "".join(f"{shape:>16}" for shape in SHAPES))
    for label, group in groups.items():
        line = f"{label:24}"
        for shape in SHAPES:
            found = [ratio for row, ratio in group.items() if row.shape == shape]
            line += (
                f"{harness.geometric_mean(found):9.2f} ({min(found):4.2f})" if found else " " * 16
            )
        print(line)


def print_worst(own, count):
    ratios = ratios_of(own)
    for shape in SHAPES:
        rows = sorted((row for row in ratios if row.shape == shape), key=ratios.get)
        if rows:
            title = f"the worst of {len(rows)} {shape} cases, in microseconds"
            print(f"\n{title:72}{'Python':>10}{'C++':>10}{'PyTorch':>10}{'ratio':>7}")
        for row in rows[:count]:
            times = (
                own[row]["seconds"],
                own[row]["native_seconds"],
                own[row]["peer"],
            )
            print(
                f"{row!s:72}" + "".join(f"{1e6 * t:10.1f}" for t in times) + f"{ratios[row]:7.2f}"
            )


def save_table(path, own):
    with path.open("w", newline="") as file:
        table = csv.writer(file, delimiter="\t")
        table.writerow([*Row._fields, "python_seconds", "cpp_seconds", "torch_seconds"])
        for row, answer in own.items():
            times = answer.get("seconds"), answer.get("native_seconds"), answer["peer"]
            table.writerow([*row, *times])


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--peers-python", default=sys.executable, metavar="PYTHON", help="one that has PyTorch"
    )
    parser.add_argument(
        "--only",
        default="",
        metavar="REGEX",
        help='searched for in rows such as "softmax rows backward float16 large mesh"',
    )
    parser.add_argument("--worst", type=int, default=15, help="how many rows to list per shape")
    parser.add_argument(
        "--turns", type=int, default=9, help="how often to time a large row that looks slow"
    )
    parser.add_argument("--peer-cache", type=Path, help="a file that keeps PyTorch's answers")
    parser.add_argument("--table", type=Path, help="a file for all the times, separated by tabs")
    return parser.parse_args()


def main():
    harness.serve(measure)
    arguments = parse_arguments()
    cache = arguments.peer_cache
    rows = map(Row._make, itertools.product(SHAPES, FLOATS, CASES, PASSES, LAYOUTS))
    rows = [r for r in rows if r.dtype in CASES[r.name].types and re.search(arguments.only, str(r))]
    peers = {}
    if cache and cache.exists():
        peers = {Row(*fields): answer for fields, answer in json.loads(cache.read_text())}
    own = run(rows, peers, arguments.peers_python, arguments.turns)
    if not own:
        sys.exit(f"no row matches {arguments.only!r}")
    if cache:
        cache.write_text(json.dumps([x for x in peers.items() if "error" not in (x[1] or {})]))
    if arguments.table:
        save_table(arguments.table, own)

    print_means(own)
    print_worst(own, arguments.worst)
    ratios = ratios_of(own)
    problems = [f"{row}: {fault}" for row in own if (fault := fault_of(row, own, peers))]
    if slow := slow_rows(ratios):
        problems.append(f"{len(slow)} large cases are under {LEAST_RATIO}x")
    if ratios and harness.geometric_mean(ratios.values()) < LEAST_MEAN:
        problems.append(f"the geometric mean is under {LEAST_MEAN}x")
    if problems:
        sys.exit("\n" + "\n".join(problems))


if __name__ == "__main__":
    main()
