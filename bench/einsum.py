"""Races el.einsum against NumPy, PyTorch, JAX, TensorFlow and TBLIS.

python bench/einsum.py bench/cases/einsum_tf22.tsv --peers-python peers/bin/python
python bench/einsum.py --random 100 --peers-python peers/bin/python
"""

import argparse
import json
import random
import subprocess
import sys
from pathlib import Path

import harness
from einsum_cases import TOLERANCES, Case, describe, draw_cases, is_right, make_operands, read_cases
from einsum_engines import ENGINES

PEERS = [name for name in ENGINES if name != harness.OWN_ENGINE]


def measure(engine: str, case: Case) -> float | str | None:
    """Seconds per call, "wrong", or None if the engine cannot compute the case."""
    operands = make_operands(case)
    prepared = ENGINES[engine](case, operands)
    if prepared is None:
        return None
    call, read = prepared
    if not is_right(case, operands, read(call())):
        return "wrong"
    return harness.median_seconds(call)


def time_engine(engine: str, cases: list[Case], options: argparse.Namespace) -> list[float | None]:
    """An engine's time on each case. A wrong result has none, and is reported."""
    path = options.peer_times if engine in PEERS else None
    known = json.loads(path.read_text()) if path and path.exists() else {}
    keys = [f"{engine} {case['dtype']} {describe(case)}" for case in cases]
    missing = {key: case for key, case in zip(keys, cases, strict=True) if key not in known}
    if missing:
        print(f"Timing {engine}", file=sys.stderr)
        answers = harness.run_engine(engine, list(missing.values()), options.peers_python)
        known.update(zip(missing, answers, strict=True))
    if path:
        path.write_text(json.dumps(known, indent=0))
    for key in keys:
        if known[key] == "wrong":
            print(f"Wrong result: {key}", file=sys.stderr)
    return [None if known[key] == "wrong" else known[key] for key in keys]


def race(cases: list[Case], options: argparse.Namespace) -> list[dict]:
    """For each case that some peer computes, Einloom's time and the fastest peer's."""
    engines = [*options.peers, harness.OWN_ENGINE]
    rounds = [
        [time_engine(name, cases, options) for name in engines] for _ in range(options.rounds)
    ]
    peers = {
        name: [None if None in times else min(times) for times in zip(*runs, strict=True)]
        for name, *runs in zip(engines, *rounds, strict=True)
    }
    own = peers.pop(harness.OWN_ENGINE)
    if None in own:
        sys.exit("Einloom gave a wrong result.")
    rows = []
    for i, case in enumerate(cases):
        finishers = [(times[i], peer) for peer, times in peers.items() if times[i] is not None]
        if finishers:
            seconds, peer = min(finishers)
            rows.append({"case": describe(case), "own": own[i], "peer": peer, "best": seconds})
    return rows


def report(title: str, rows: list[dict]) -> None:
    """Prints a line for each case, and a summary."""
    if not rows:
        sys.exit(f"{title}: no peer computed any case.")
    width = max(len(row["case"]) for row in rows)
    ratios = [row["best"] / row["own"] for row in rows]
    print(f"{title:{width}}  einloom ms     peer ms  speed-up  fastest peer")
    for row, ratio in zip(rows, ratios, strict=True):
        times = f"{row['own'] * 1e3:10.4f}  {row['best'] * 1e3:10.4f}"
        print(f"{row['case']:{width}}  {times}  {ratio:7.2f}x  {row['peer']}")
    print(
        f"{title}: geometric mean {harness.geometric_mean(ratios):.2f}x, worst {min(ratios):.2f}x"
    )


def main() -> None:
    """Runs the command line."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", nargs="*", type=Path, help="files of cases")
    parser.add_argument("--random", type=int, metavar="N", help="also draw N random equations")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="(default: new)")
    parser.add_argument("--dtype", default="float32", choices=TOLERANCES)
    parser.add_argument(
        "--rounds",
        type=int,
        default=1,
        choices=range(1, 10),
        metavar="N",
        help="on a noisy machine, run every engine N times in turn and keep its best median",
    )
    parser.add_argument("--chart", type=Path, metavar="SVG", help="draw the files' results")
    parser.add_argument(
        "--peer-times",
        type=Path,
        metavar="JSON",
        help="keep the peers' times in this file and reuse them: for tuning, not for reporting",
    )
    harness.add_arguments(parser, PEERS)
    options = parser.parse_args()

    suites = {path.stem: read_cases(path, options.dtype) for path in options.files}
    if options.random:
        cases = draw_cases(options.random, options.seed, options.dtype)
        suites[f"random, seed {options.seed}"] = cases
    if not suites:
        parser.error("name a file of cases, or use --random")
    results = {}
    for title, cases in suites.items():
        results[title] = race(cases, options)
        report(title, results[title])
    if options.chart:
        charted = {path.stem: results[path.stem] for path in options.files}
        script = Path(__file__).with_name("einsum_chart.py")
        command = [options.peers_python, script, options.chart]
        subprocess.run(command, input=json.dumps(charted), text=True, check=True)


if __name__ == "__main__":
    harness.serve(measure)
    main()
