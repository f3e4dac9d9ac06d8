"""Measures the memory that el.einsum needs beyond its operands and result.

Exits with 1 if a case needs more than the target, or if freed results are not given back.
"""

import resource
import sys
import time
from pathlib import Path

import harness
import ml_dtypes  # noqa: F401 (it teaches NumPy the name "bfloat16")
import numpy as np

TARGET_MIB = 32
# Each needs packing, a conversion, a sum in parts, or a sum over one operand alone.
CASES = [
    ("ji,kj->ik", [(4001, 4001), (4001, 4001)], "float32"),
    ("ji,kj->ki", [(3001, 3001), (3001, 3001)], "bfloat16"),
    ("fbea,ecfd->dcba", [(41,) * 4, (41,) * 4], "complex128"),
    ("aebd,ce->dcba", [(101,) * 4, (101, 101)], "float16"),
    ("ki,kj->ij", [(100_001, 501), (100_001, 501)], "float32"),
    ("ikx,jky->ij", [(4001, 4001, 3), (501, 4001, 3)], "float64"),
    ("bij,bjk->kib", [(5_000_001, 3, 3), (5_000_001, 3, 3)], "int16"),
    ("abc,cba->", [(401,) * 3, (401,) * 3], "float32"),
]


def resident_mib() -> float:
    """The memory that this process holds now."""
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def measure(_engine: str, case: tuple) -> tuple[float, float]:
    """MiB beyond the result at the peak, and MiB still held a while after it is freed."""
    import einloom as el

    equation, shapes, dtype = case
    operands = [np.ones(shape, dtype) for shape in shapes]
    before = resident_mib()
    result_mib = el.einsum(equation, *operands).nbytes / 2**20
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    time.sleep(2.5)
    return peak - before - result_mib, resident_mib() - before


def main() -> None:
    """Runs each case in a new process, whose peak is then that of the case."""
    print(f"{'equation':18}{'type':12}extra MiB  held later")
    largest = 0.0
    for case in CASES:
        [(extra, held)] = harness.run_engine(harness.OWN_ENGINE, [case], sys.executable)
        print(f"{case[0]:18}{case[2]:12}{extra:9.1f}{held:12.1f}")
        largest = max(largest, extra, held)
    sys.exit(largest > TARGET_MIB)


if __name__ == "__main__":
    harness.serve(measure)
    main()
