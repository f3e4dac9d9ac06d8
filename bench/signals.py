"""Times the 3D FFT, convolution, an LSTM and the N-body gradient against PyTorch, JAX and SciPy.

Each engine has its arrays in its own form already, and returns new results, whose norms must agree.
A machine's speed drifts, so the engines stay alive in processes of their own and take short turns.
"""

import argparse
import json
import runpy
import statistics
import subprocess
import sys
import time
from pathlib import Path

import harness
import numpy as np

PEERS = ["torch", "jax", "scipy"]
TURN_SECONDS = 0.05
# Idle threads spin for up to this long, which would slow the next engine.
SPIN_SECONDS = 0.02
# A name, then its kind and sizes, then the ratio that is the target.
CASES = {
    "fft 128^3": (["fft", 128], 1.5),
    "fft 256^3": (["fft", 256], 1.5),
    "conv 8x56x56x64 to 64": (["conv", [8, 56, 56, 64], 64], 0.9),
    "conv 8x56x56x64 to 128, stride 2": (["conv", [8, 56, 56, 64], 128, 2], 0.9),
    "conv 8x14x14x256 to 256": (["conv", [8, 14, 14, 256], 256], 0.9),
    "conv 8x28x28x512 to 128, size 1": (["conv", [8, 28, 28, 512], 128, 1, 1], 0.9),
    "conv 8x224x224x3 to 64, size 7, stride 2": (["conv", [8, 224, 224, 3], 64, 2, 7], 0.9),
    "conv 8x56x56x128, depthwise": (["conv", [8, 56, 56, 128], 128, 1, 3, 128], 0.9),
    "conv 1x32x32x32x32 to 32": (["conv", [1, 32, 32, 32, 32], 32], 0.9),
    "lstm 64x50x256, 2 layers": (["lstm", 64, 50, 256], 1.2),
    "nbody 64^3": (["nbody", 64], 2),
}


def normal(*shapes):
    random = np.random.default_rng(0)
    return [random.standard_normal(shape, np.float32) for shape in shapes]


def einloom_program(build, arrays, names):
    import einloom as el

    mesh = el.Mesh(el.Graph(), "mesh")
    feeds = {f"x{i}": array for i, array in enumerate(arrays)}
    inputs = [
        el.placeholder(mesh, name, zip(dims.split(), array.shape, strict=True), array.dtype)
        for (name, array), dims in zip(feeds.items(), names, strict=True)
    ]
    program = el.Runtime(mesh.graph).compile(build(el, *inputs))
    return lambda: program(**feeds)


def fft(engine, n):
    field = normal((n, n, n, 2))[0].view(np.complex64)[..., 0]
    if engine == "einloom":
        return einloom_program(lambda el, x: [el.fft3d(x, "kx,ky,kz")], [field], ["x y z"])
    if engine == "torch":
        import torch

        return lambda x=torch.from_numpy(field): [torch.fft.fftn(x)]  # noqa: B008
    if engine == "jax":
        import jax

        placed, transform = jax.device_put(field), jax.jit(jax.numpy.fft.fftn)
        return lambda: [transform(placed).block_until_ready()]
    import scipy.fft

    return lambda: [scipy.fft.fftn(field, workers=-1)]


def conv(engine, shape, outputs, stride=1, size=3, groups=1):
    """The forward pass and both gradients."""
    rank = len(shape) - 2
    result = (shape[0], *(-(-n // stride) for n in shape[1:-1]), outputs)
    x, w, g = normal(shape, (*[size] * rank, shape[-1] // groups, outputs), result)
    padding = [(size // 2, size // 2)] * rank
    if engine == "einloom":

        def build(el, x, w, g):
            y = el.conv(x, w, stride, padding, groups=groups)
            return [y, *el.gradients([y], [x, w], [g])]

        space, taps = " ".join("xyz"[:rank]), " ".join("rst"[:rank])
        return einloom_program(build, [x, w, g], [f"b {space} c", f"{taps} c o", f"b {space} o"])
    if engine == "torch":
        import torch

        last = torch.channels_last if rank == 2 else torch.channels_last_3d
        x, g = (torch.from_numpy(a).movedim(-1, 1) for a in (x, g))
        w = torch.from_numpy(w).movedim((-1, -2), (0, 1)).contiguous(memory_format=last)
        inputs = [x.requires_grad_(), w.requires_grad_()]

        def call():
            y = getattr(torch.nn.functional, f"conv{rank}d")(
                x, w, None, stride, size // 2, 1, groups
            )
            return [y.detach(), *torch.autograd.grad(y, inputs, g)]

        return call
    if engine == "jax":
        import jax

        space = "DHW"[-rank:]
        names = (f"N{space}C", f"{space}IO", f"N{space}C")

        def both(x, w, g):
            def forward(x, w):
                return jax.lax.conv_general_dilated(
                    x, w, [stride] * rank, padding, None, None, names, groups
                )

            y, backward = jax.vjp(forward, x, w)
            return [y, *backward(g)]

        placed, both = jax.device_put((x, w, g)), jax.jit(both)
        return lambda: jax.block_until_ready(both(*placed))
    return None


def lstm(engine, batch, length, units):
    """The gradients of the mean square output with respect to all weights."""
    x, *weights = normal((batch, length, units), *[(units, 4, units)] * 4)
    weights = [w / units**0.5 for w in weights]
    if engine == "einloom":

        def build(el, x):
            names = [f"lstm/layer_{i}/{kind}kernel" for i in (0, 1) for kind in ("", "recurrent_")]
            shape = [("_units", units), ("gate", 4), ("units", units)]
            stored = [
                el.get_variable(x.mesh, n, shape, initializer=w)
                for n, w in zip(names, weights, strict=True)
            ]
            y, _ = el.layers.lstm(x, "time", ("units", units), 2, use_bias=False)
            return el.gradients([el.reduce_mean(y * y)], stored)

        return einloom_program(build, [x], ["batch time units"])
    if engine == "torch":
        import torch

        model = torch.nn.LSTM(units, units, 2, bias=False)
        for parameter, w in zip(model.parameters(), weights, strict=True):
            parameter.data.copy_(torch.from_numpy(w.reshape(units, -1).T))
        x = torch.from_numpy(x).transpose(0, 1).contiguous()
        return lambda: torch.autograd.grad(model(x)[0].square().mean(), list(model.parameters()))
    if engine == "jax":
        import jax
        import jax.numpy as jnp

        def loss(weights, y):
            for kernel, recurrent in (weights[:2], weights[2:]):

                def step(state, driven, recurrent=recurrent):
                    i, f, g, o = jnp.split(driven + state[0] @ recurrent, 4, 1)
                    c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
                    h = jax.nn.sigmoid(o) * jnp.tanh(c)
                    return (h, c), h

                _, y = jax.lax.scan(step, (jnp.zeros((batch, units)),) * 2, y @ kernel)
            return jnp.mean(y * y)

        placed = jax.device_put(([w.reshape(units, -1) for w in weights], x.swapaxes(0, 1)))
        gradient = jax.jit(jax.grad(loss))
        return lambda: jax.block_until_ready(gradient(*placed))
    return None


def nbody_in_jax(initial):
    """examples/nbody.py's `simulate`, line for line."""
    import jax.numpy as jnp

    n = len(initial)
    k = np.meshgrid(
        *(np.float32(2 * np.pi * f(n)) for f in [np.fft.fftfreq] * 2 + [np.fft.rfftfreq]),
        indexing="ij",
        sparse=True,
    )

    def cloud_in_cell(positions):
        cells, weights = 0, 1
        for axis, position in enumerate(positions):
            upper = (np.arange(8) // 2**axis % 2 == 1)[:, None, None, None]
            below = jnp.floor(position)
            cell = (below % n).astype(jnp.int32)
            cells = cells * n + jnp.where(upper, (cell + 1) % n, cell)
            weights = weights * jnp.where(upper, position - below, 1 - (position - below))
        return cells, weights

    def paint(cells, weights):
        return jnp.zeros(n**3).at[cells].add(weights).reshape(n, n, n)

    def gravity(density):
        k_squared = sum(jnp.square(part) for part in k)
        potential = jnp.fft.rfftn(density) * jnp.where(k_squared > 0, 1 / k_squared, 0)
        return [jnp.fft.irfftn(potential * (1j * jnp.sin(part))) for part in k]

    velocities = gravity(initial)
    positions = [
        v + q for v, q in zip(velocities, jnp.indices(initial.shape, sparse=True), strict=True)
    ]
    for _ in range(5):
        cells, weights = cloud_in_cell(positions)
        forces = [(part.ravel()[cells] * weights).sum(0) for part in gravity(paint(cells, weights))]
        velocities = [v + 0.3 * f for v, f in zip(velocities, forces, strict=True)]
        positions = [p + 0.3 * v for p, v in zip(positions, velocities, strict=True)]
    return paint(*cloud_in_cell(positions))


def nbody(engine, n):
    """The gradient of the final density's sum of squares."""
    initial = 0.1 * normal((n, n, n))[0]
    if engine == "einloom":
        simulate = runpy.run_path(Path(__file__).parents[1] / "examples/nbody.py")["simulate"]
        return einloom_program(
            lambda el, x: el.gradients([el.square(simulate(x))], [x]), [initial], ["x y z"]
        )
    if engine == "jax":
        import jax

        placed = jax.device_put(initial)
        gradient = jax.jit(jax.grad(lambda x: (nbody_in_jax(x) ** 2).sum()))
        return lambda: [gradient(placed).block_until_ready()]
    return None


def work(engine):
    """Answers a case with its first call, and an empty line with the time of a turn."""
    for line in sys.stdin:
        if line.strip():
            kind, *sizes = json.loads(line)
            start = time.perf_counter()
            call = globals()[kind](engine, *sizes)
            results = call() if call else []
            answer = {"first": time.perf_counter() - start}
            answer["norms"] = [
                float(np.sum(np.abs(r) ** 2, dtype=float)) ** 0.5 for r in map(np.asarray, results)
            ]
            del results
        else:
            call()
            answer = harness.median_seconds(call, TURN_SECONDS, 1)
            time.sleep(SPIN_SECONDS)
        print(json.dumps(answer), flush=True)


def ask(worker, question=""):
    print(question, file=worker.stdin, flush=True)
    return json.loads(worker.stdout.readline() or sys.exit(f"{worker.args[-1]} failed"))


def compare(workers, case, turns):
    """The line to print, and the ratio to the fastest peer: its median over the turns."""
    firsts = {engine: ask(worker, json.dumps(case)) for engine, worker in workers.items()}
    times = {engine: [] for engine, first in firsts.items() if first["norms"]}
    for _ in range(turns):
        for engine, seconds in times.items():
            seconds.append(ask(workers[engine]))
    own = times.pop("einloom")
    line = f"{statistics.median(own) * 1e3:8.1f} ms (first call {firsts['einloom']['first']:.2f} s)"
    for peer, seconds in times.items():
        np.testing.assert_allclose(firsts["einloom"]["norms"], firsts[peer]["norms"], rtol=2e-3)
        line += f"  {peer} {statistics.median(seconds) * 1e3:.1f}"
    ratios = [np.median(np.divide(seconds, own)) for seconds in times.values()]
    return line, min(ratios, default=np.nan)


def main():
    if sys.argv[1:2] == [harness.WORKER_FLAG]:
        return work(sys.argv[2])
    parser = argparse.ArgumentParser(description=__doc__)
    harness.add_arguments(parser, PEERS)
    parser.add_argument("--only", default="", help="the cases whose names contain this")
    parser.add_argument("--case", action="append", help='another, such as ["fft", 200]')
    parser.add_argument("--turns", type=int, default=15)
    options = parser.parse_args()
    cases = {name: case for name, case in CASES.items() if options.only in name}
    if options.case:
        cases = {text: (json.loads(text), 0) for text in options.case}
    pythons = {"einloom": sys.executable} | dict.fromkeys(options.peers, options.peers_python)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    workers = {
        engine: subprocess.Popen([python, __file__, harness.WORKER_FLAG, engine], **pipes)
        for engine, python in pythons.items()
    }
    missed = []
    for name, (case, target) in cases.items():
        line, ratio = compare(workers, case, options.turns)
        print(f"{name:42}{line}  {ratio:.2f}x", flush=True)
        missed += [name] if ratio < target else []
    for worker in workers.values():
        worker.communicate()
    if missed:
        sys.exit(f"Under their targets: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
