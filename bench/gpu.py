"""Races Einloom against PyTorch and JAX on one GPU: einsum, and language models' training steps.

    python bench/gpu.py [--only einsum|steps]

All the engines first compile at once, each in several processes. Then they are timed one at a
time. float32 is computed in full precision by all.
"""

import argparse
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import harness
import lm_step
import numpy as np
from einsum import report
from einsum_cases import Case, describe, is_right, make_operands, read_cases
from einsum_engines import jax_call, read_tensor, to_tensors, torch_call

# A call only queues its work, so the GPU is waited for after this many.
QUEUED = 20
EINSUM_FILES = ("einsum_tf22", "einsum_tccg24")
EINSUM_ENGINES = ("torch", "jax", harness.OWN_ENGINE)
STEP_ENGINES = (*lm_step.PEERS, harness.OWN_ENGINE)
LARGE = {"batch": 8, "length": 1024, "layers": 12, "d_model": 768, "d_ff": 3072, "heads": 12}
STEPS = {
    "plain float32": {"attention": "plain", "dtype": "float32"},
    "talking float32": {"attention": "talking", "dtype": "float32"},
    "plain bfloat16": {"attention": "plain", "dtype": "bfloat16"},
    "125M bfloat16": {"attention": "plain", "dtype": "bfloat16", "d_kv": 64, "vocab": 25600}
    | LARGE,
}

# In a worker, for each of its cases: a warm call, and how many runs of the case it makes.
prepared: list[tuple[Callable[[], Any], int]] = []


def prepare_einsum(engine: str, case: Case) -> Callable[[], None]:
    """A call that computes the case QUEUED times, and waits."""
    operands = make_operands(case)
    if engine == "jax":
        call, read = jax_call(case, operands), np.asarray
    else:
        tensors = [x.cuda() for x in to_tensors(operands)]
        call, read = torch_call(case, tensors, compiled=False), read_tensor
        if engine == harness.OWN_ENGINE:
            call = partial(__import__(engine).einsum, case["equation"], *tensors)
    if not is_right(case, operands, read(call())):
        raise RuntimeError(f"wrong result: {describe(case)}")

    def calls() -> None:
        for _ in range(QUEUED):
            result = call()
        result.block_until_ready() if engine == "jax" else sys.modules["torch"].cuda.synchronize()

    return calls


def answer(engine: str, request: dict | int) -> float | None:
    """Prepares a case, or times the one with that number."""
    if isinstance(request, int):
        call, runs = prepared[request]
        call()
        return harness.median_seconds(call, 0.04 if runs > 1 else 0.4) / runs
    if "equation" in request:
        prepared.append((prepare_einsum(engine, request), QUEUED))
    else:
        prepared.append((lm_step.warm_step(engine, request)[0], 1))
    return None


def race(jobs: list[tuple[str, dict[str, Any]]], python: str) -> dict[str, dict[str, float]]:
    """Each job is an engine and its cases by name. Gives seconds by case and engine."""
    workers = [harness.Worker(engine, python) for engine, _ in jobs]
    with ThreadPoolExecutor(len(jobs)) as pool:
        list(pool.map(lambda worker, job: list(map(worker.ask, job[1].values())), workers, jobs))
    seconds: dict[str, dict[str, float]] = {}
    for worker, (engine, cases) in zip(workers, jobs, strict=True):
        for number, name in enumerate(cases):
            seconds.setdefault(name, {})[engine] = worker.ask(number)
    with ThreadPoolExecutor(len(jobs)) as pool:
        list(pool.map(harness.Worker.close, workers))
    return seconds


def row_of(name: str, seconds: dict[str, float]) -> dict:
    """A line of the report."""
    best, peer = min((t, engine) for engine, t in seconds.items() if engine != harness.OWN_ENGINE)
    return {"case": name, "own": seconds[harness.OWN_ENGINE], "peer": peer, "best": best}


def main() -> None:
    """Runs the command line."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", choices=["einsum", "steps"])
    parser.add_argument("--peers-python", default=sys.executable, metavar="PYTHON")
    options = parser.parse_args()

    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # Or JAX takes most of the memory.
    suites, jobs = {}, []
    if options.only != "steps":
        for title in EINSUM_FILES:
            cases = read_cases(Path(__file__).parent / "cases" / f"{title}.tsv", "float32")
            suites[title] = {describe(case): case for case in cases}
            jobs += [(engine, suites[title]) for engine in EINSUM_ENGINES]
    if options.only != "einsum":
        suites["steps"] = {k: lm_step.SIZES | v | {"device": "cuda"} for k, v in STEPS.items()}
        jobs += [(e, {name: case}) for name, case in suites["steps"].items() for e in STEP_ENGINES]
    seconds = race(jobs, options.peers_python)
    for title, cases in suites.items():
        report(title, [row_of(name, seconds[name]) for name in cases])
    for name in suites.get("steps", ()):
        print(f"{name}:", ", ".join(f"{e} {t * 1e3:.3f} ms" for e, t in seconds[name].items()))


if __name__ == "__main__":
    harness.serve(answer)
    main()
