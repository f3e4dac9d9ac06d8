"""Times the training of a wide MLP on two ranks of one core each, against one core and PyTorch.

Every engine starts from the same weights, takes NumPy batches and returns its loss as a number.
Memory is what a rank's peak resident size gains from the start of training.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import harness
import numpy as np

LAYOUTS = {"einloom": None, "einloom-data": "batch:all", "einloom-model": "hidden:all"}
PEERS = ["torch", "torch-ddp", "torch-dtensor"]
ON_ONE_CORE = ("einloom", "torch")
LEARNING_RATE = 0.1
WARM_UP_STEPS = 2
# A ratio is of the first engine's figure to the second's.
SPEED_TARGETS = [
    ("einloom", "einloom-data", 1.8),
    ("einloom", "einloom-model", 1.8),
    ("torch-ddp", "einloom-data", 1.5),
    ("torch-dtensor", "einloom-model", 1.5),
]
MEMORY_TARGET = 0.6


def einloom_step(engine, weights, inputs, targets):
    import einloom as el

    mesh = el.Mesh(el.Graph(), "mesh")
    shape = el.Shape(zip(["batch", "io"], inputs.shape, strict=True))
    x, target = (el.placeholder(mesh, name, shape) for name in ("x", "target"))
    hidden = ("hidden", len(weights[1]))
    h = el.layers.dense(x, hidden, activation=el.relu, kernel_initializer=weights[0])
    y = el.layers.dense(h, shape[1], kernel_initializer=weights[1])
    loss = el.reduce_mean(el.square(y - target))
    runtime = el.Runtime(mesh.graph, f"all:{el.rank_count()}", LAYOUTS[engine])
    step = runtime.compile([loss], el.optimize.SgdOptimizer(LEARNING_RATE).minimize(loss))
    return lambda: float(step(x=inputs, target=targets)[0])


def torch_step(engine, weights, inputs, targets):
    import torch
    import torch.distributed as dist
    from torch.distributed.tensor import parallel

    torch.set_num_threads(1)
    layers = [torch.nn.Linear(*w.shape) for w in weights]
    for layer, w in zip(layers, weights, strict=True):
        layer.weight.data = torch.tensor(w.T.copy())
        layer.bias.data.zero_()
    # DTensor refuses to work in place.
    model = torch.nn.Sequential(
        layers[0], torch.nn.ReLU(inplace=engine != "torch-dtensor"), layers[1]
    )
    if engine != "torch":
        rank = int(os.environ.get("OMPI_COMM_WORLD_RANK") or os.environ["PMI_RANK"])
        dist.init_process_group("gloo", f"file://{Path.cwd()}/store", world_size=2, rank=rank)
    if engine == "torch-ddp":
        model = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
        inputs, targets = (np.array_split(array, 2)[rank] for array in (inputs, targets))
    elif engine == "torch-dtensor":
        plan = {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()}
        model = parallel.parallelize_module(model, dist.init_device_mesh("cpu", (2,)), plan)
    optimizer = torch.optim.SGD(model.parameters(), LEARNING_RATE)

    def step():
        optimizer.zero_grad()
        y = model(torch.from_numpy(inputs))
        loss = torch.nn.functional.mse_loss(y, torch.from_numpy(targets))
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def resident_bytes(field):
    return 1024 * int(Path("/proc/self/status").read_text().split(field + ":")[1].split()[0])


def work(engine, steps, batch, io, hidden):
    random = np.random.default_rng(0)
    shapes = [(io, hidden), (hidden, io)]
    weights = [random.standard_normal(s, np.float32) * s[0] ** -0.5 for s in shapes]
    inputs, targets = random.standard_normal((2, batch, io), np.float32)
    step = (einloom_step if engine in LAYOUTS else torch_step)(engine, weights, inputs, targets)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = resident_bytes("VmRSS")
    losses, times = [], []
    for _ in range(WARM_UP_STEPS + steps):
        start = time.perf_counter()
        losses.append(step())
        times.append(time.perf_counter() - start)
    memory = resident_bytes("VmHWM") - before
    report = {"times": times[WARM_UP_STEPS:], "losses": losses, "memory": memory}
    Path(f"{os.getpid()}.json").write_text(json.dumps(report))


def run(engine, options):
    """Each rank's report."""
    python = sys.executable if engine in LAYOUTS else options.peers_python
    launcher = ["mpirun", "--bind-to", "core", "-n", "1" if engine in ON_ONE_CORE else "2"]
    arguments = [engine, *map(str, [options.steps, *options.sizes])]
    as_root = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [*launcher, python, Path(__file__).resolve(), harness.WORKER_FLAG, *arguments],
            cwd=folder,
            env=os.environ | as_root | {"GLOO_SOCKET_IFNAME": "lo"},
            check=True,
        )
        return [json.loads(path.read_text()) for path in Path(folder).glob("*.json")]


def main():
    if sys.argv[1:2] == [harness.WORKER_FLAG]:
        return work(sys.argv[2], *map(int, sys.argv[3:]))
    parser = argparse.ArgumentParser(description=__doc__)
    harness.add_arguments(parser, PEERS)
    sizes = {"type": int, "nargs": 3, "metavar": ("BATCH", "IO", "HIDDEN")}
    parser.add_argument("--sizes", default=[2048, 512, 8192], **sizes)
    parser.add_argument("--steps", type=int, default=5)
    options = parser.parse_args()

    seconds, memory, losses = {}, {}, {}
    for engine in [*LAYOUTS, *options.peers]:
        reports = run(engine, options)
        seconds[engine] = max(statistics.median(report["times"]) for report in reports)
        memory[engine] = max(report["memory"] for report in reports)
        losses[engine] = np.mean([report["losses"] for report in reports], axis=0)
        np.testing.assert_allclose(losses[engine], losses["einloom"], rtol=1e-3, err_msg=engine)
        size = f"{memory[engine] / 2**20:8.0f} MiB" if engine in LAYOUTS else ""
        print(f"{engine:16}{seconds[engine] * 1e3:8.1f} ms{size}", flush=True)

    share = memory["einloom-model"] / memory["einloom"]
    print(f"einloom-model has {share:.0%} of one core's memory (target {MEMORY_TARGET:.0%})")
    missed = share > MEMORY_TARGET
    for slow, fast, target in SPEED_TARGETS:
        if slow in seconds:
            ratio = seconds[slow] / seconds[fast]
            print(f"{fast} is {ratio:.2f}x as fast as {slow} (target {target}x)")
            missed |= ratio < target
    if missed:
        sys.exit("A target was missed")


if __name__ == "__main__":
    main()
