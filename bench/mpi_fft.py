"""Times a 3D FFT in complex64 on two ranks of one core each, against mpi4py-fft.

Both take a rank's slab along x, and leave it a slab of the spectrum. mpi4py-fft has measured
plans and works in its own arrays, whereas Einloom returns a new one. The engines take turns.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time

import harness
import numpy as np

PEER = "mpi4py-fft"
TARGET = 1.2
SECONDS = 0.3


def einloom_transform(n, slab):
    import einloom as el

    x = el.placeholder(el.Mesh(el.Graph(), "mesh"), "x", f"x:{n},y:{n},z:{n}", "complex64")
    waves = el.fft3d(x, "kx,ky,kz")
    program = el.Runtime(x.graph, "all:2", "x:all,ky:all").compile([waves], local=[x, waves])
    return lambda: program(x=slab)[0]


def peer_transform(n, slab):
    from mpi4py import MPI
    from mpi4py_fft import PFFT

    plan = PFFT(MPI.COMM_WORLD, (n, n, n), dtype=np.complex64, grid=(-1,), collapse=True)
    plan.forward.input_array[...] = slab
    return lambda: plan.forward(normalize=False)


def work(engine, sizes):
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    answers = []
    for n in sizes:
        random = np.random.default_rng(world.rank)
        slab = random.standard_normal((n // 2, n, n, 2), np.float32).view(np.complex64)[..., 0]
        call = (peer_transform if engine == PEER else einloom_transform)(n, slab)
        checksum = world.allreduce(float(np.abs(call()).max()), MPI.MAX)
        times = []
        while len(times) < 5 or sum(times) < SECONDS:
            world.Barrier()
            start = time.perf_counter()
            call()
            times.append(world.allreduce(time.perf_counter() - start, MPI.MAX))
        answers.append([statistics.median(times), checksum])
    if world.rank == 0:
        print(json.dumps(answers))


def run(python, engine, sizes):
    as_root = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    command = [python, __file__, harness.WORKER_FLAG, engine, *map(str, sizes)]
    launcher = ["mpirun", "--bind-to", "core", "-n", "2"]
    return json.loads(subprocess.check_output(launcher + command, env=os.environ | as_root))


def main():
    if sys.argv[1:2] == [harness.WORKER_FLAG]:
        return work(sys.argv[2], map(int, sys.argv[3:]))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers-python", default=sys.executable, metavar="PYTHON")
    parser.add_argument("--sizes", type=int, nargs="+", default=[128, 256], help="even ones")
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    engines = [(sys.executable, "einloom"), (options.peers_python, PEER)]
    turns = [[run(*engine, options.sizes) for engine in engines] for _ in range(options.turns)]
    own, peer = np.median(turns, axis=0)
    np.testing.assert_allclose(own[:, 1], peer[:, 1], rtol=1e-4)
    ratios = peer[:, 0] / own[:, 0]
    for n, seconds, others, ratio in zip(options.sizes, own[:, 0], peer[:, 0], ratios, strict=True):
        print(f"fft {n}^3 {seconds * 1e3:8.1f} ms  {PEER} {others * 1e3:.1f}  {ratio:.2f}x")
    if min(ratios) < TARGET:
        sys.exit(f"Under the target of {TARGET}x")


if __name__ == "__main__":
    main()
