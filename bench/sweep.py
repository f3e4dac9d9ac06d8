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
RETRY_BUDGET = 0.015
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


def ask(worker, row, budget, answers):
    """A row that has an answer already keeps its better times."""
    old, answer = answers.get(row), worker.ask([row, budget])
    if old and answer and "seconds" in answer:
        answer |= {key: min(old[key], answer[key]) for key in old if key.endswith("seconds")}
    answers[row] = answer


def run(rows, peers, python, retries):
    """Einloom's answers. PyTorch's are added to `peers`, unless they are there already.

    The engines take turns, so that a change in the machine's speed meets both.
    """
    own, cached = {}, set(peers)
    ours, theirs = harness.Worker("einloom", python), harness.Worker("torch", python)
    with closing(ours), closing(theirs):
        for attempt in range(1 + retries):
            for peer_row, group in itertools.groupby(rows, Row.for_peer):
                budget = RETRY_BUDGET if attempt else BUDGETS[peer_row.shape]
                for row in group:
                    ask(ours, row, budget, own)
                if own[row] and peer_row not in cached:
                    ask(theirs, peer_row, budget, peers)
            own = {row: answer for row, answer in own.items() if answer}
            # A disturbance lasts seconds, so what looks slow is timed again only after the rest.
            rows = slow_rows(ratios_of(own, peers))
    return own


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


def ratios_of(own, peers, key="seconds"):
    pairs = {row: (answer, peers[row.for_peer()] or {}) for row, answer in own.items()}
    return {r: p["seconds"] / a[key] for r, (a, p) in pairs.items() if key in a and "seconds" in p}


def slow_rows(ratios):
    return [row for row, ratio in ratios.items() if row.shape == "large" and ratio < LEAST_RATIO]


def print_means(own, peers):
    ratios = ratios_of(own, peers)
    groups = {"all": ratios, "all, from C++": ratios_of(own, peers, "native_seconds")}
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


def print_worst(own, peers, count):
    ratios = ratios_of(own, peers)
    for shape in SHAPES:
        rows = sorted((row for row in ratios if row.shape == shape), key=ratios.get)
        if rows:
            title = f"the worst of {len(rows)} {shape} cases, in microseconds"
            print(f"\n{title:72}{'Python':>10}{'C++':>10}{'PyTorch':>10}{'ratio':>7}")
        for row in rows[:count]:
            times = (
                own[row]["seconds"],
                own[row]["native_seconds"],
                peers[row.for_peer()]["seconds"],
            )
            print(
                f"{row!s:72}" + "".join(f"{1e6 * t:10.1f}" for t in times) + f"{ratios[row]:7.2f}"
            )


def save_table(path, own, peers):
    with path.open("w", newline="") as file:
        table = csv.writer(file, delimiter="\t")
        table.writerow([*Row._fields, "python_seconds", "cpp_seconds", "torch_seconds"])
        for row, answer in own.items():
            peer = peers[row.for_peer()] or {}
            times = answer.get("seconds"), answer.get("native_seconds"), peer.get("seconds")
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
        "--retries", type=int, default=6, help="how often to time a slow large row again"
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
    own = run(rows, peers, arguments.peers_python, arguments.retries)
    if not own:
        sys.exit(f"no row matches {arguments.only!r}")
    if cache:
        cache.write_text(json.dumps([x for x in peers.items() if "error" not in (x[1] or {})]))
    if arguments.table:
        save_table(arguments.table, own, peers)

    print_means(own, peers)
    print_worst(own, peers, arguments.worst)
    ratios = ratios_of(own, peers)
    problems = [f"{row}: {fault}" for row in own if (fault := fault_of(row, own, peers))]
    if slow := slow_rows(ratios):
        problems.append(f"{len(slow)} large cases are under {LEAST_RATIO}x")
    if ratios and harness.geometric_mean(ratios.values()) < LEAST_MEAN:
        problems.append(f"the geometric mean is under {LEAST_MEAN}x")
    if problems:
        sys.exit("\n" + "\n".join(problems))


if __name__ == "__main__":
    main()
