"""What the benchmarks share: each engine runs in a process of its own, and times are medians.

A benchmark script calls `serve(measure)` first, and then `run_engine` once for each engine. That
starts the same script again as a worker, in which `serve` answers each case with
`measure(engine, case)` and exits. Cases and answers are anything that JSON can hold.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from typing import Any

OWN_ENGINE = "einloom"
WORKER_FLAG = "--worker"
# These would tie OpenBLAS to the kernels of another processor.
HANDICAPS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def add_arguments(parser: argparse.ArgumentParser, peers: Sequence[str]) -> None:
    """Adds the options `--peers-python` and `--peers`."""
    parser.add_argument(
        "--peers-python",
        default=sys.executable,
        metavar="PYTHON",
        help="the interpreter of an environment that has the peers (default: this one)",
    )
    parser.add_argument(
        "--peers", nargs="*", default=list(peers), choices=peers, help="(default: all)"
    )


class Worker:
    """A process that answers cases. Engines not named "einloom…" use `peers_python`."""

    def __init__(self, engine: str, peers_python: str) -> None:
        python = sys.executable if engine.startswith(OWN_ENGINE) else peers_python
        self.title = f"{engine} failed under {python}"
        self.log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.process = subprocess.Popen(
            [python, sys.argv[0], WORKER_FLAG, engine],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            text=True,
            env={name: value for name, value in os.environ.items() if name not in HANDICAPS},
        )

    def ask(self, case: Any) -> Any:
        """The answer to one case. Exits with the worker's last messages if it has ended."""
        print(json.dumps(case), file=self.process.stdin, flush=True)
        if not (answer := self.process.stdout.readline()):
            self.process.wait()
            self.log.seek(0)
            sys.exit(f"{self.title}:\n{self.log.read()[-3000:]}")
        return json.loads(answer)

    def close(self) -> None:
        """Waits for the worker to end."""
        self.process.communicate()
        self.log.close()


def run_engine(engine: str, cases: Sequence[Any], peers_python: str) -> list[Any]:
    """The answers of a new worker for `engine`."""
    with closing(Worker(engine, peers_python)) as worker:
        return [worker.ask(case) for case in cases]


def serve(measure: Callable[[str, Any], Any]) -> None:
    """In a worker, answers every case and exits. Otherwise does nothing."""
    if sys.argv[1:2] == [WORKER_FLAG]:
        answers = os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)  # What an engine prints goes to the log.
        for line in sys.stdin:
            print(json.dumps(measure(sys.argv[2], json.loads(line))), file=answers, flush=True)
        sys.exit()


def median_seconds(call: Callable[[], object], budget: float = 0.1, samples: int = 5) -> float:
    """The median time of `call`, which the caller has warmed up.

    It is sampled for `budget` seconds, and `samples` times unless that would take over a second.
    """
    times: list[float] = []
    repeats = 1
    begin = time.perf_counter()
    while True:
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        end = time.perf_counter()
        times.append((end - start) / repeats)
        if end - start < 50e-6:  # Too short to time alone.
            repeats *= 2
        if end - begin > budget and (len(times) >= samples or end - begin > 1):
            return statistics.median(times)


def geometric_mean(ratios: Iterable[float]) -> float:
    """The mean that suits ratios: twice as fast and twice as slow cancel."""
    return statistics.geometric_mean(ratios)
