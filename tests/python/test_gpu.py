"""Programs on a GPU against the CPU, at the sizes and types that choose each kernel.

With EINLOOM_DEVICE=cuda all the other tests run there too, mostly on small tensors.
"""

import json
import math
import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from gpu_tools import needs_gpu, why_no_gpu
from graph_tools import compile_at_random, new_mesh, stored
from random_graphs import NAMES, RandomGraph
from test_attention import SIZES, assert_close, build

import einloom as el

FLOATS = ["float16", ml_dtypes.bfloat16, "float32", "float64"]
NUMBERS = [*FLOATS, "int8", "uint16", "int32", "int64", "uint64", "complex64", "complex128"]
ANY_SIZES = [1, 2, 3, 7, 8, 24, 53, 64, 100, 256, 1001]


def fed(mesh, feeds, array, names):
    feeds[name := f"x{len(feeds)}"] = array
    return el.placeholder(mesh, name, list(zip(names, array.shape, strict=True)), array.dtype)


def on_both(outputs, feeds=None, **options):
    """The GPU's results and the CPU's. The GPU's second call, a replay, must equal its first."""
    graph, feeds = outputs[0].graph, feeds or {}
    program = el.Runtime(graph, device="cuda", **options).compile(outputs)
    results = program(**feeds)
    assert_equal(program(**feeds), results)
    return results, el.Runtime(graph, device="cpu").run(outputs, **feeds)


def assert_equal(actual, expected):
    for a, e in zip(actual, expected, strict=True):
        wide = np.float32 if e.dtype == ml_dtypes.bfloat16 else e.dtype
        np.testing.assert_array_equal(a.astype(wide), e.astype(wide), strict=True)


def small_integers(random, shape, dtype):
    """Sums of their products are exact, whatever the order."""
    values = random.integers(-2, 3, shape)
    is_complex = np.dtype(dtype).kind == "c"
    return (values + 1j * random.integers(-2, 3, shape) if is_complex else values).astype(dtype)


def draw_sizes(random, names, least, most):
    while True:
        sizes = {name: int(random.choice(ANY_SIZES)) for name in names}
        if least <= math.prod(sizes.values()) <= most:
            return sizes


def shuffled(random, names):
    return [str(name) for name in random.permutation(list(names))]


def test_a_missing_gpu_is_named():
    reason = why_no_gpu()
    assert reason is None or "no CUDA" in reason
    for device in ["cuda:", "cuda:0,", "cuda:x", "cuda0"]:
        with pytest.raises(ValueError, match=f'no device "{device}"'):
            el.Runtime(new_mesh().graph, device=device)
    with pytest.raises(ValueError, match=r"no CUDA|no GPU 99"):
        el.Runtime(new_mesh().graph, device="cuda:99")


@needs_gpu
@pytest.mark.parametrize("seed", range(60))
def test_permutations_and_reductions(seed):
    random, mesh, feeds = np.random.default_rng(seed), new_mesh(), {}
    dtype = NUMBERS[seed % len(NUMBERS)]
    sizes = draw_sizes(random, "abcd"[: 2 + seed % 3], 5_000 if seed % 4 else 300_000, 1_100_000)
    x, y = (
        fed(mesh, feeds, small_integers(random, [sizes[n] for n in names], dtype), names)
        for names in (shuffled(random, sizes), shuffled(random, sizes)[seed % 2 :])
    )
    outputs = [el.transpose(x * y + x, shuffled(random, sizes))]
    for reduce in [el.reduce_sum] + [el.reduce_max, el.reduce_min] * (x.dtype.kind != "c"):
        reduced = shuffled(random, sizes)[: random.integers(1, len(sizes) + 1)]
        outputs.append(reduce(x - y, reduced_dim=reduced))
    assert_equal(*on_both(outputs, feeds))


@needs_gpu
@pytest.mark.parametrize("seed", range(90))
def test_contractions(seed):
    random, mesh, feeds = np.random.default_rng(seed), new_mesh(), {}
    dtype = "float32" if seed % 2 else NUMBERS[seed // 2 % len(NUMBERS)]
    batch, rows, columns, summed = (
        kind[: random.integers(kind != "ab", 3)] for kind in ("ab", "ij", "mn", "pq")
    )
    sizes = draw_sizes(random, batch + rows + columns + summed, 1_100_000, 12_000_000)
    x, y = (
        fed(mesh, feeds, small_integers(random, [sizes[n] for n in names], dtype), names)
        for names in (shuffled(random, batch + own + summed) for own in (rows, columns))
    )
    shape = [(name, sizes[name]) for name in shuffled(random, batch + rows + columns)]
    assert_equal(*on_both([el.einsum([x, y], shape)], feeds))


@needs_gpu
def test_float32_stays_float32_unless_asked():
    mesh, feeds = new_mesh(), {}
    a = np.random.default_rng(0).normal(size=(512, 512)).astype("f4")
    y = el.einsum([fed(mesh, feeds, a, "ij"), fed(mesh, feeds, np.eye(512, dtype="f4"), "jk")])
    np.testing.assert_array_equal(on_both([y], feeds)[0][0], a)
    np.testing.assert_allclose(on_both([y], feeds, precision="high")[0][0], a, rtol=2**-10)


@needs_gpu
def test_kernels_are_cached_on_disk_and_damage_is_mended(tmp_path):
    script = "import einloom as el; print(el.range(el.Mesh(el.Graph(), 'm'), ('a', 3)).numpy())"
    settings = os.environ | {"EINLOOM_DEVICE": "cuda", "EINLOOM_CACHE_DIR": str(tmp_path)}

    def run():
        assert subprocess.check_output([sys.executable, "-c", script], env=settings) == b"[0 1 2]\n"
        (file,) = (tmp_path / "kernels").iterdir()
        return file, file.stat().st_ino, file.read_bytes()

    file, _, code = first = run()
    assert run() == first
    file.write_bytes(code[:100])
    assert run()[2] == code


@needs_gpu
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("space", "options"),
    [
        ((200,), {"filter_size": 5}),
        ((19, 20), {"filter_size": 3}),
        ((29, 24), {"filter_size": (3, 4), "strides": 2, "padding": "VALID"}),
        ((16, 16), {"filter_size": 3, "dilations": 2}),
        ((20, 20), {"filter_size": 3, "groups": 2}),
        ((6, 7, 8), {"filter_size": 2}),
    ],
)
def test_convolutions_and_their_gradients(space, options, dtype):
    random, mesh, feeds = np.random.default_rng(0), new_mesh(), {}
    names = ["n", *"xyz"[: len(space)], "c"]
    x = fed(mesh, feeds, small_integers(random, (3, *space, 16), dtype), names)
    convolve = [el.layers.conv1d, el.layers.conv2d, el.layers.conv3d][len(space) - 1]
    y = convolve(x, ("o", 24), filter_initializer=el.initializers.ones(), **options)
    (filters,) = mesh.graph.trainable_variables
    weights = el.import_array(mesh, small_integers(random, y.shape.to_integer_list, dtype), y.shape)
    outputs = [y, *el.gradients([y], [x, filters], [weights])]
    values = small_integers(random, filters.shape.to_integer_list, filters.dtype)
    results = []
    for device in ["cuda", "cpu"]:
        runtime = el.Runtime(mesh.graph, device=device)
        runtime.run([], el.assign(filters, el.import_array(mesh, values, filters.shape)))
        results.append([array.astype("f8") for array in runtime.run(outputs, **feeds)])
    assert_close(*results, 0 if np.dtype(dtype).itemsize > 2 else 2e-2)


@needs_gpu
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-5), ("bfloat16", 2e-2)])
@pytest.mark.parametrize("case", ["plain", "causal", "packed", "bias", "dropout", "talking"])
@pytest.mark.parametrize(("length", "width"), [(130, 32), (576, 64), (70, 128), (70, 136)])
def test_attention_with_aligned_heads(length, width, case, dtype, tolerance):
    sizes = SIZES | {"batch": 2, "heads": 2, "soft": 2, "d_k": width, "d_v": width}
    sizes |= {"length": length, "memory_length": length}
    expected = build(case, "float64", False, sizes)[1]
    outputs = build(case, dtype, sizes=sizes)[1]
    expected = el.Runtime(expected[0].graph, device="cpu").run(expected)
    program = el.Runtime(outputs[0].graph, device="cuda").compile(outputs)
    for _ in range(1 if case == "dropout" else 2):
        assert_close(program(), expected, tolerance)


@needs_gpu
def test_random_bits_equal_the_cpus():
    mesh = new_mesh()
    outputs = [el.random_uniform(mesh, "a:301,b:1000", dtype=t) for t in ("float32", "float64")]
    outputs.append(el.dropout(el.ones(mesh, "a:301"), True, rate=0.3))
    gpu = el.Runtime(mesh.graph, "all:3", "a:all", seed=7, device="cuda").compile(outputs)
    cpu = el.Runtime(mesh.graph, seed=7, device="cpu").compile(outputs)
    for _ in range(3):
        assert_equal(gpu(), cpu())


@needs_gpu
@pytest.mark.parametrize("seed", range(24))
def test_processors_spread_over_several_gpus(seed):
    """Each name of a GPU gets a thread and a program of its own, even if the GPU is the same."""
    graph = RandomGraph(seed)
    device = "cuda:0,0" + ",0" * (seed % 2)
    _, program = compile_at_random(graph.random, graph.outputs, NAMES, graph.updates, device=device)
    unsplit = el.Runtime(graph.mesh.graph, device="cpu").compile(graph.outputs, graph.updates)
    for _ in range(3):
        for actual, wanted in zip(program(), unsplit(), strict=True):
            np.testing.assert_allclose(actual, wanted, 1e-9, 1e-10, strict=True)


@needs_gpu
@pytest.mark.parametrize("layout", ["a:all", "auto"])
def test_several_gpus_save_restore_and_fail_together(tmp_path, layout):
    mesh = new_mesh()
    w = stored(mesh, np.arange(35.0).reshape(7, 5), "a:7,b:5")
    x = el.placeholder(mesh, "x", "a:7", "float64")
    update = el.assign_add(w, el.reduce_sum(w * x, reduced_dim="a") * x)
    gpus = el.Runtime(mesh.graph, "all:3", layout, device="cuda:0,0")
    step = gpus.compile([], update)
    with pytest.raises(ValueError, match="was not fed"):
        step()
    step(x=np.ones(7))
    gpus.save(tmp_path / "saved")
    step(x=np.ones(7))
    cpu = el.Runtime(mesh.graph, device="cpu")
    for runtime in (gpus, cpu):
        runtime.restore(tmp_path / "saved")
        expected = np.arange(35.0).reshape(7, 5)
        np.testing.assert_array_equal(runtime.run([w])[0], expected + expected.sum(0))


@needs_gpu
def test_offsets_beyond_32_bits():
    mesh, size = new_mesh(), 66_000
    a, b = el.range(mesh, ("a", size)), el.range(mesh, ("b", size))
    table = el.get_variable(mesh, "t", [*a.shape, *b.shape], "int8")
    runtime = el.Runtime(mesh.graph, device="cuda")
    runtime.run([], el.assign(table, el.cast(el.broadcast(a, table.shape) % 7 + b % 3, "int8")))
    sums = [el.reduce_sum(el.to_int32(table), reduced_dim=name) for name in "ba"]
    last = el.gather(table, el.constant(mesh, size - 1, dtype="int32"), "a")
    i, j = np.arange(size) % 7, np.arange(size) % 3
    expected = [size * i + j.sum(), size * j + i.sum(), i[-1] + j]
    np.testing.assert_equal(runtime.run([*sums, last]), expected)


@needs_gpu
def test_a_tensor_too_large_for_the_gpu_is_named():
    mesh = new_mesh()
    huge = el.get_variable(mesh, "huge", "a:1000000,b:1000000")
    runtime = el.Runtime(mesh.graph, device="cuda")
    with pytest.raises(MemoryError, match="4000000000000 bytes for huge on GPU 0"):
        runtime.run([el.reduce_sum(huge)])
    assert runtime.run([el.reduce_sum(el.ones(mesh, "a:5"))]) == [5]


@needs_gpu
def test_a_profile_times_each_instruction(tmp_path):
    x = stored(new_mesh(), np.ones((9, 9), "float32"), "a:9,b:9")
    y = el.reduce_sum(el.tanh(x))
    el.Runtime(x.graph, device="cuda", profile=tmp_path / "trace.json").run([y])
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert any("tanh" in event["name"] and event["dur"] > 0 for event in events)
