import zlib

import numpy as np
import pytest
from graph_tools import compile_at_random, new_mesh, stored
from op_cases import CASES

import einloom as el

each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


def draw_inputs(case):
    random = np.random.default_rng(zlib.crc32(case.name.encode()))
    sizes = [el.Shape(shape).to_integer_list for shape in case.shapes]
    return random, [case.domain(random.uniform(-0.9, 0.9, size)) for size in sizes]


def noise_like(random, x):
    real = random.normal(size=x.shape.to_integer_list)
    return real + 1j * random.normal(size=real.shape) if x.dtype.kind == "c" else real


def project(random, ys):
    """A real number that depends on every element of `ys`, and not linearly."""
    weighted = [el.real(y * el.import_array(y.mesh, noise_like(random, y), y.shape)) for y in ys]
    return el.add_n([el.reduce_sum(el.sin(y)) for y in weighted])


@each_case
def test_matches_numpy_under_any_layout(case):
    random, arrays = draw_inputs(case)
    mesh = new_mesh()
    xs = [stored(mesh, array, shape) for array, shape in zip(arrays, case.shapes, strict=True)]
    y = case.build(*xs)
    slopes = [g for g in el.gradients([project(random, [y])], xs) if g is not None]
    expected = el.Runtime(mesh.graph, device="reference").run([y, *slopes])
    assert expected[0].shape == np.shape(case.expect(*arrays))
    np.testing.assert_allclose(expected[0], case.expect(*arrays), rtol=1e-12, atol=1e-13)

    names = sorted({name for x in [*xs, y] for name in x.shape.dimension_names})
    for device in [None, "reference"] * 4:
        runtime, program = compile_at_random(random, [y, *slopes], names, device=device)
        for actual, wanted in zip(program(), expected, strict=True):
            where = f"{device} {runtime.mesh_shape} {runtime.layout}"
            np.testing.assert_allclose(actual, wanted, 1e-11, 1e-12, err_msg=where, strict=True)


@each_case
@pytest.mark.parametrize("order", [1, 2])
def test_gradients_match_finite_differences(case, order):
    random, arrays = draw_inputs(case)
    mesh = new_mesh()
    feeds = {f"x{i}": array for i, array in enumerate(arrays)}
    xs = [
        el.placeholder(mesh, n, s, feeds[n].dtype) for n, s in zip(feeds, case.shapes, strict=True)
    ]

    def gradients(loss):
        found = el.gradients([loss], xs)
        return [el.zeros_like(x) if g is None else g for x, g in zip(xs, found, strict=True)]

    loss = project(random, [case.build(*xs)])
    if order == 2:
        loss = project(random, [0.01 * g for g in gradients(loss)])
    program = el.Runtime(mesh.graph).compile([loss, *gradients(loss)])

    step = 1e-6
    for x, slope in zip(xs, program(**feeds)[1:], strict=True):
        assert (slope.shape, slope.dtype) == (feeds[x.name].shape, x.dtype)
        for _ in range(3):
            direction = noise_like(random, x)
            above, below = (
                program(**feeds | {x.name: feeds[x.name] + h * direction})[0] for h in (step, -step)
            )
            predicted = np.vdot(slope, direction).real
            assert (above - below) / (2 * step) == pytest.approx(predicted, rel=1e-5, abs=1e-7)
