"""Convolution, Fourier transforms and recurrent layers: what op_cases.py can't express."""

import runpy
import subprocess
import sys
from itertools import permutations, product
from pathlib import Path

import numpy as np
import pytest
from graph_tools import new_mesh, stored
from signal_cases import gru_by_numpy, lstm_by_numpy, tap_slices

import einloom as el

ROOT = Path(__file__).parents[2]
NBODY = runpy.run_path(ROOT / "examples/nbody.py")
SLABS, PENCILS = "x:rows,ky:rows", "x:rows,y:cols,ky:rows,kz:cols"
MESHES = [(None, None), ("rows:2", SLABS), ("rows:3", SLABS), ("rows:2,cols:2", PENCILS)]


@pytest.fixture
def mesh():
    return new_mesh()


def check_fft3d(sizes, dtype, tolerance, meshes):
    mesh = new_mesh()
    field = np.random.default_rng(0).normal(size=(*sizes, 2)).view(complex)[..., 0].astype(dtype)
    x = stored(mesh, field, zip("xyz", sizes, strict=True))
    waves = el.fft3d(x, ["kx", "ky", "kz"])
    outputs = [waves, el.ifft3d(waves, x.shape), el.rfft(el.real(x), "x,y,z", "kx,ky,kz")]
    exact = field.astype(complex)
    expected = [np.fft.fftn(exact).transpose(1, 2, 0), exact, np.fft.rfftn(exact.real)]
    for options in meshes:
        for actual, wanted in zip(
            el.Runtime(mesh.graph, *options).run(outputs), expected, strict=True
        ):
            assert actual.dtype == dtype
            assert np.linalg.norm(actual - wanted) < tolerance * np.linalg.norm(wanted)


@pytest.mark.parametrize("sizes", [(48, 50, 54), (7, 13, 101)])
@pytest.mark.parametrize(("dtype", "tolerance"), [("complex64", 1e-6), ("complex128", 1e-14)])
def test_fft3d_matches_numpy(sizes, dtype, tolerance):
    check_fft3d(sizes, dtype, tolerance, MESHES)


@pytest.mark.parametrize(
    ("sizes", "dtype"),
    [((9, 130, 129), "complex64"), ((9, 271, 255), "complex128"), ((40, 128, 210), "complex64")],
)
def test_large_transforms_in_every_order(mesh, sizes, dtype):
    """Large enough to be done by planes, and the last two to be written past the caches."""
    field = np.random.default_rng(0).normal(size=(*sizes, 2)).view(complex)[..., 0].astype(dtype)
    x = stored(mesh, field, zip("xyz", sizes, strict=True))
    waves, half = el.fft(x, "y,z"), el.rfft(el.real(x), "x,y,z")
    pairs = [
        (el.fft3d(2 * x, "a,b,c"), np.fft.fftn(2 * field).transpose(1, 2, 0)),
        (el.ifft3d(x, "a,b,c"), np.fft.ifftn(field).transpose(2, 0, 1)),
        (el.ifft(waves, "y,z") + el.fft(waves, "x"), field + np.fft.fftn(field)),
        (el.abs(el.fft(1j * x, "z,y", norm="ortho")), abs(np.fft.fft2(field, norm="ortho"))),
        (half, np.fft.rfftn(field.real)),
        (el.irfft(half, "x,y,z", x.shape), field.real),
    ]
    tolerance = 10 * np.finfo(dtype).eps
    for tensor, wanted in pairs:
        assert np.linalg.norm(tensor.numpy() - wanted) < tolerance * np.linalg.norm(wanted)


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize("length", [1, 2, 64, 72, 128, 200, 256, 512, 1024, 20011])
def test_lines_of_any_length_and_number(mesh, dtype, length):
    for count in (1, 6, 8, 141 if length < 2000 else 9):
        shape = (length, count, 2)
        field = np.random.default_rng(0).normal(size=shape).view(complex)[..., 0].astype(dtype)
        columns = stored(mesh, field, [("n", length), ("m", count)])
        rows = stored(mesh, field.T.copy(), [("m", count), ("n", length)])
        for x, (own, exact) in product(
            [columns, rows], [(el.fft, np.fft.fft), (el.ifft, np.fft.ifft)]
        ):
            wanted = exact(field.astype(complex), axis=0)
            error = np.linalg.norm(el.transpose(own(x, "n"), "n,m").numpy() - wanted)
            assert error <= 8 * np.finfo(dtype).eps * np.linalg.norm(wanted)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("length", [30, 32, 34, 35, 100, 128, 1026, 40_000])
def test_real_lines_of_any_length_and_number(mesh, dtype, length):
    for count in (1, 7, 41 if length < 2000 else 3):
        random = np.random.default_rng(count)
        field = random.normal(size=(count, length)).astype(dtype)
        # The imaginary parts of the first and last frequencies must be ignored.
        spectrum = random.normal(size=(count, length // 2 * 2 + 2)).astype(dtype)
        spectrum = spectrum.view(np.result_type(dtype, 1j))
        x = stored(mesh, field, [("m", count), ("n", length)])
        z = stored(mesh, spectrum, [("m", count), ("k", length // 2 + 1)])
        for tensor, wanted in [
            (el.rfft(x, "n"), np.fft.rfft(field.astype(float))),
            (el.irfft(z, "k", [("n", length)]), np.fft.irfft(spectrum.astype(complex), length)),
        ]:
            error = np.linalg.norm(tensor.numpy() - wanted)
            assert error <= 8 * np.finfo(dtype).eps * np.linalg.norm(wanted)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize(
    ("window", "strides"), [((3, 3), (2, 2)), ((3, 2), (1, 3)), ((5, 4), (3, 1))]
)
def test_overlapping_pools_share_their_gradients(mesh, window, strides, padding, dtype):
    random = np.random.default_rng(0)
    image = random.integers(-3, 1, (2, 11, 10, 19)).astype(dtype)
    pads, slices = tap_slices(image.shape[1:-1], window, strides, [1, 1], padding)
    padded = np.pad(np.float64(image), pads, constant_values=np.nan)
    taps = np.stack([padded[at] for at in slices.values()])
    inside = tuple(
        slice(before, size - after)
        for (before, after), size in zip(pads, padded.shape, strict=True)
    )
    x = stored(mesh, image, "a:2,b:11,e:10,c:19")
    for pool, chosen in (el.max_pool, taps == np.nanmax(taps, 0)), (el.avg_pool, ~np.isnan(taps)):
        y = pool(x, window, strides, padding)
        slope = random.uniform(1, 2, taps.shape[1:]).astype(dtype)
        wanted = np.zeros_like(padded)
        for at, own in zip(slices.values(), chosen, strict=True):
            wanted[at] += own * np.float64(slope) / chosen.sum(0)
        gradients = el.gradients([y], [x], [stored(mesh, slope, y.shape)])
        for layout in "", "b:rows,e:cols":
            (actual,) = el.Runtime(mesh.graph, "rows:3,cols:2", layout).run(gradients)
            assert actual.dtype == dtype
            np.testing.assert_allclose(actual, wanted[inside], rtol=4 * np.finfo(dtype).eps)


def collectives(program):
    text = program.explain()
    return text.count("all-to-all"), text.count("all-gather")


SPLIT_FIELDS = [
    *(("rows:4", f"{a}:rows", 1) for a in "xyz"),
    *(("rows:4", f"{a}:rows,k{b}:rows", 1) for a, b in permutations("xyz", 2)),
    *(("rows:2,cols:2", f"{a}:rows,{b}:cols", 2) for a, b in permutations("xyz", 2)),
    *(
        ("rows:2,cols:2", f"{a}:rows,{b}:cols,k{b}:rows,k{c}:cols", 2)
        for a, b, c in permutations("xyz")
    ),
]


@pytest.mark.parametrize(("mesh_shape", "layout", "count"), SPLIT_FIELDS)
def test_each_split_axis_costs_one_all_to_all(mesh, mesh_shape, layout, count):
    field = np.random.default_rng(0).normal(size=(8, 9, 12, 2)).view(complex)[..., 0]
    x = stored(mesh, field, "x:8,y:9,z:12")
    waves = el.fft3d(x, "kx,ky,kz")
    back = el.ifft3d(waves, x.shape)
    runtime = el.Runtime(mesh.graph, mesh_shape, layout)
    assert collectives(runtime.compile([], el.assign(x, back))) == (2 * count, 0)
    if "k" in layout:
        spectrum = el.get_variable(mesh, "spectrum", waves.shape, waves.dtype)
        assert collectives(runtime.compile([], el.assign(spectrum, waves))) == (count, 0)
    expected = [np.fft.fftn(field).transpose(1, 2, 0), field]
    for actual, wanted in zip(runtime.run([waves, back]), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=0, atol=1e-12)


@pytest.mark.parametrize(("axis", "count"), [("x", 2), ("y", 2), ("z", 4)])
def test_a_real_field_moves_twice_if_its_halved_axis_is_split(mesh, axis, count):
    x = el.get_variable(mesh, "field", "x:8,y:8,z:8")
    back = el.irfft(el.rfft(x, "x,y,z", "kx,ky,kz"), "kx,ky,kz", x.shape)
    runtime = el.Runtime(mesh.graph, "rows:4", f"{axis}:rows")
    assert collectives(runtime.compile([], el.assign(x, back))) == (count, 0)


def test_flops_are_five_n_log_n_a_line_or_half_that_if_real(mesh):
    real, waves = (
        el.placeholder(mesh, "x", "a:6,b:16"),
        el.placeholder(mesh, "k", "a:6,b:9", "complex64"),
    )
    for y, flops in [
        (el.rfft(real, "b"), 160),
        (el.irfft(waves, "b"), 160),
        (el.fft(waves, "b"), 45 * np.log2(9)),
    ]:
        assert el.auto.explain(mesh.graph, "r:2", "a:r", [y]).flops == pytest.approx(3 * flops)


def test_wavenumbers(mesh):
    for n in (6, 7):
        full = el.wavenumbers(mesh, ("k", n), 0.5, "float64")
        half = el.wavenumbers(mesh, ("k", n // 2 + 1), 0.5, "float64", cells=n)
        np.testing.assert_allclose(full.numpy(), 2 * np.pi * np.fft.fftfreq(n, 0.5))
        np.testing.assert_allclose(half.numpy(), 2 * np.pi * np.fft.rfftfreq(n, 0.5))


@pytest.mark.parametrize(
    ("layer", "gates", "expect"),
    [(el.layers.lstm, 4, lstm_by_numpy), (el.layers.gru, 3, gru_by_numpy)],
)
def test_recurrent_layers(mesh, layer, gates, expect):
    random = np.random.default_rng(0)
    x, h = (
        stored(mesh, random.normal(size=s), d)
        for s, d in [((3, 4, 2), "b:3,t:4,d:2"), ((3, 5), "b:3,u:5")]
    )
    with el.variable_scope("rnn/layer_0"):
        bias = el.get_variable(mesh, "bias", [("gate", gates), ("u", 5)], "float64")
    ys, states = layer(x, "t", "u:5", initial_states=[h, 2 * h][: gates - 2], name="rnn")
    y = ys + states[-1]
    kernel, recurrent = mesh.graph.all_variables[3:5]
    inputs = [x, kernel, recurrent, bias, h]
    for options in [(None, None), ("r:2,c:3", "b:r,u:c"), ("r:3", "t:r")]:
        runtime = el.Runtime(mesh.graph, *options)
        np.testing.assert_allclose(runtime.run([y])[0], expect(*runtime.run(inputs)), rtol=1e-11)
        assert el.check_gradients(runtime, [y], inputs) < 1e-6
        assert el.check_gradients(runtime, el.gradients([y * y], inputs), inputs) < 1e-6


@pytest.mark.parametrize(("layer", "gates"), [(el.layers.lstm, 4), (el.layers.gru, 3)])
def test_a_recurrent_layer_s_gradient_repeats_no_product(mesh, layer, gates):
    y, _ = layer(el.placeholder(mesh, "x", "b:4,t:10,d:64"), "t", "u:64", use_bias=False)
    slopes = el.gradients([y], mesh.graph.trainable_variables)
    # Two products forward, the gradients of their weights, and that of the state.
    each = 2 * 2 * 10 * 64 * gates * 64
    plan = el.auto.explain(mesh.graph, "r:2", "b:r", slopes)
    assert 5 * each < plan.flops < 5.5 * each
    assert plan.received_bytes == 2 * 4 * 64 * gates * 64


def test_stacked_layers_may_live_on_their_own_meshes(mesh):
    other = el.Mesh(mesh.graph, "other")
    x = el.random_normal(mesh, "b:3,t:4,u:5", dtype="float64")
    ys, states = el.layers.lstm(x, "t", "u:5", 2, use_bias=False, meshes=[mesh, other])
    assert [state.mesh for state in states] == [mesh, mesh, other, other]
    outputs = [ys, *states, *el.gradients([ys], mesh.graph.trainable_variables)]
    split = el.Runtime(
        mesh.graph, "r:2", "b:r", meshes={"other": el.MeshOptions("c:2", "u:c", [2, 3])}
    )
    for a, b in zip(split.run(outputs), el.Runtime(mesh.graph).run(outputs), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-10)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda x: el.conv(x, el.ones(x.mesh, "t:3,c:4,d:1")), r"\(b:2,n:5,c:3\).*\(t:3,c:4,d:1\)"),
        (lambda x: el.conv(x, el.ones(x.mesh, "t:6,c:3,d:1"), padding="VALID"), "doesn't fit"),
        (lambda x: el.conv(x, el.ones(x.mesh, "t:3,c:3,d:1"), 0), "strides"),
        (lambda x: el.conv(x, el.ones(x.mesh, "t:3,c:3,d:1"), padding="full"), '"SAME", "VALID"'),
        (lambda x: el.layers.conv3d(x, "d:2"), "3 spatial dimensions"),
        (lambda x: el.fft3d(x, "kx:2,ky:5,kz:4"), 'c:3 gives 3 entries, but "kz" has 4'),
        (lambda x: el.fft(x, "n", norm="unit"), '"ortho"'),
        (lambda x: el.layers.lstm(x, "n", "u:2", initial_states=[x]), "2 states each"),
    ],
)
def test_misuse_names_its_cause(mesh, misuse, message):
    with pytest.raises(ValueError, match=message):
        misuse(el.ones(mesh, "b:2,n:5,c:3"))


def test_the_simulation_conserves_mass_and_agrees_across_meshes(mesh):
    # Large enough to carry particles right round the box.
    initial = stored(mesh, NBODY["smooth_noise"](10, amplitude=3), "x:10,y:10,z:10")
    density = NBODY["simulate"](initial, steps=3)
    (unsplit,), *others = (el.Runtime(mesh.graph, *options).run([density]) for options in MESHES)
    assert abs(unsplit.mean() - 1) < 1e-12
    for (other,) in others:
        np.testing.assert_allclose(other, unsplit, rtol=0, atol=1e-10)


def test_a_loss_in_fourier_space_passes_finite_differences(mesh):
    initial = stored(mesh, NBODY["smooth_noise"](6), "x:6,y:6,z:6")
    power = el.square(el.abs(el.fft3d(NBODY["simulate"](initial, steps=1), "kx,ky,kz")))
    runtime = el.Runtime(mesh.graph, "rows:2,cols:2", PENCILS)
    assert el.check_gradients(runtime, [el.reduce_sum(power)], [initial]) < 1e-6


def last_figures(*command):
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return [
        float(word)
        for word in printed.splitlines()[-1].replace(";", "").split()
        if word[0].isdigit()
    ]


def test_the_examples_learn():
    examples = ROOT / "examples"
    *_, correlation = last_figures(
        sys.executable, examples / "nbody.py", "--cells=12", "--iterations=60"
    )
    assert correlation > 0.8
    _, bits, _ = last_figures(sys.executable, examples / "lstm_language_model.py", "--steps=25")
    assert bits < 5
    _, loss, _ = last_figures(ROOT / "build/examples/unet3d/unet3d", "15")
    assert loss < 0.4
