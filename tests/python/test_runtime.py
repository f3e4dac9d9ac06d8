import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from graph_tools import new_mesh, stored

import einloom as el


@pytest.fixture
def mesh():
    return new_mesh()


def test_an_illegal_layout_names_the_tensor_the_dimensions_and_a_remedy(mesh):
    h = el.einsum([el.ones(mesh, "batch:100"), el.ones(mesh, "hidden:1024")], name="h")
    runtime = el.Runtime(mesh.graph, "rows:2", "batch:rows,hidden:rows")
    with pytest.raises(ValueError, match="another mesh dimension") as refusal:
        runtime.compile([el.reduce_sum(h)])
    assert '"batch" and "hidden" are both split over mesh dimension "rows"' in str(refusal.value)
    assert "h (batch:100,hidden:1024)" in str(refusal.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mesh_shape": "rows:2", "layout": "a:row"}, '"row", but the mesh shape'),
        ({"mesh_shape": "rows:0"}, "0 processors"),
        ({"mesh_shape": "rows:1000,cols:1000"}, "from 1 to 65536"),
        ({"mesh_shape": "x:2", "split_variables_over": ["y"]}, 'split_variables_over has "y"'),
        ({"device": "tpu"}, 'no device "tpu"'),
        ({"meshes": {"missing": el.MeshOptions()}}, 'no mesh "missing"'),
        ({"meshes": {"mesh": el.MeshOptions("x:2", "", [1, 1])}}, "2 different processors"),
    ],
)
def test_bad_options(mesh, options, message):
    with pytest.raises(ValueError, match=message):
        el.Runtime(mesh.graph, **options)


def test_updates_apply_together_after_everything_is_read(mesh):
    a, b = stored(mesh, [[1, 2], [3, 4]], "i:2,j:2"), stored(mesh, [[5, 6], [7, 8]], "i:2,j:2")
    flipped = el.reshape(el.transpose(b, "j,i"), "i:2,j:2")
    for layout in ("", "i:x"):
        runtime = el.Runtime(mesh.graph, "x:2", layout)
        (old,) = runtime.run([a], [el.assign(a, b), el.assign(b, a + flipped)])
        now = [x.tolist() for x in (old, *runtime.run([a, b]))]
        assert now == [[[1, 2], [3, 4]], [[5, 6], [7, 8]], [[6, 9], [9, 12]]]
    with pytest.raises(ValueError, match="two updates"):
        runtime.compile([], [el.assign(a, 0), el.assign_add(a, 1)])


def test_feeds_are_checked_before_anything_changes(mesh):
    x = el.placeholder(mesh, "x", "i:2", "int16")
    total = el.get_variable(mesh, "total", "i:2", "int32")
    step = el.Runtime(mesh.graph).compile([total], el.assign_add(total, x))
    for feeds, error, message in [
        ({}, ValueError, r'"x" \(i:2\) was not fed'),
        ({"y": [1, 2]}, ValueError, r'no placeholder "y" to feed; the graph has \[x\]'),
        ({"x": [1, 2, 3]}, ValueError, r"shape \(3,\)"),
        ({"x": [1.5, 2]}, TypeError, "is int16, but was fed float64"),
        ({"x": [1, 70000]}, ValueError, "can't hold"),
    ]:
        with pytest.raises(error, match=message):
            step(**feeds)
    step(x=np.int16([4, 0, 3])[::-2])
    assert step(x=[0, 0])[0].tolist() == [3, 4]


def test_variables_scopes_and_initializers(mesh):
    with el.variable_scope("outer"), el.variable_scope("inner"):
        w = el.get_variable(mesh, "w", "a:300,b:100")
        assert el.get_variable(mesh, "w", "a:300,b:100") == w
        with pytest.raises(ValueError, match="exists already"):
            el.get_variable(mesh, "w", "a:3")
    given = [2, np.full((1, 3), 2), lambda shape, dtype: np.full(shape, 2, dtype)]
    given += [el.initializers.constant(2), el.reduce_max(el.sign(w)) + 1]
    twos = [
        el.get_variable(mesh, f"v{i}", "c:3", initializer=f, trainable=False)
        for i, f in enumerate(given)
    ]
    assert [v.name for v in mesh.graph.trainable_variables] == ["outer/inner/w"]
    assert mesh.graph.all_variables == [w, *twos]

    *values, weights = el.Runtime(mesh.graph, "x:3", "a:x,c:x").run([*twos, w])
    np.testing.assert_array_equal(values, np.full((5, 3), 2))
    np.testing.assert_array_equal(weights, w.numpy())
    assert abs(weights).max() == pytest.approx(np.sqrt(6 / 400), rel=1e-3)


def test_a_copy_of_a_variable_starts_from_before_its_updates(mesh):
    w = stored(mesh, [1.0, 2.0], "i:2")
    update = el.assign_add(w, 10)
    runtime = el.Runtime(mesh.graph, "x:2", "i:x")
    first = el.get_variable(mesh, "first", w.shape, w.dtype, initializer=2 * w)
    runtime.run([], update)
    later = el.get_variable(mesh, "later", w.shape, w.dtype, initializer=w)
    runtime.run([], update)
    np.testing.assert_array_equal(runtime.run([first, later, w]), [[2, 4], [11, 12], [21, 22]])


def test_an_initializers_temporaries_are_given_back(mesh):
    noise = [el.random_normal(mesh, shape) for shape in ("a:50,c:60", "b:50,c:60")]
    w = el.get_variable(mesh, "w", "a:50,b:50", initializer=el.einsum(noise, "a,b"))
    runtime = el.Runtime(mesh.graph)
    program = runtime.compile([el.reduce_sum(w)])
    program()
    assert runtime.allocated_bytes == program.explain().peak_bytes < 4 * (w.size + noise[0].size)


def test_several_meshes(mesh):
    other = el.Mesh(mesh.graph, "other")
    values = np.arange(15.0).reshape(5, 3)
    x = stored(mesh, values, "a:5,b:3")
    y = el.square(el.replace_mesh(2 * x, other, [None, "c"]))
    meshes = {"other": el.MeshOptions("p:3", "c:p", [4, 1, 2])}
    runtime = el.Runtime(mesh.graph, "x:2", "a:x", meshes=meshes)
    np.testing.assert_array_equal(
        runtime.run([y, *el.gradients([y], [x])]), [4 * values**2, 8 * values]
    )


def test_run_feeds_placeholders_named_like_its_parameters(mesh):
    w = stored(mesh, 0.0, [])
    outputs = el.placeholder(mesh, "outputs", [], "float64")
    runtime = el.Runtime(mesh.graph)
    assert runtime.run([outputs], updates=el.assign_add(w, outputs), outputs=1) == [1]
    with pytest.raises(TypeError, match="Update as an array"):
        runtime.run([], el.assign(w, 5), updates=el.assign(w, 6))
    updates = el.placeholder(mesh, "updates", [], "float64")
    assert runtime.run([w + updates], updates=2) == [3]
    runtime.run([], el.assign_add(w, updates), updates=4)
    assert runtime.run([w]) == [5]


def test_a_program_outlives_its_graph_and_serves_several_threads():
    def build():
        count = el.get_variable(new_mesh(), "count", [], "int64")
        return el.Runtime(count.graph).compile([count], [el.assign_add(count, 1)])

    step = build()
    gc.collect()
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(lambda _: int(step()[0]), range(200))) == list(range(200))


def test_a_tensor_too_large_for_memory_is_named(mesh):
    huge = el.exp(el.random_normal(mesh, "a:1000000,b:1000000"), name="huge")
    with pytest.raises(MemoryError, match="huge"):
        el.einsum([huge, huge], "a").numpy()


def test_a_deep_graph_needs_no_deep_stack(mesh):
    x = y = el.placeholder(mesh, "x", "i:3", "float64")
    for _ in range(10_000):
        y = y * 1.0001
    (slope,) = el.Runtime(mesh.graph).run(el.gradients([y], [x]), x=np.ones(3))
    np.testing.assert_allclose(slope, 1.0001**10_000)


def test_dense_may_keep_a_name_and_have_experts(mesh):
    values = np.random.default_rng(0).normal(size=(2, 5, 3))
    y = el.layers.dense(
        stored(mesh, values, "e:2,n:5,d:3"), "d:4", expert_dims="e", activation=el.tanh
    )
    _, kernel, bias = mesh.graph.all_variables
    assert (y.shape, kernel.name, bias.name) == (
        el.Shape("e:2,n:5,d:4"),
        "dense/kernel",
        "dense/bias",
    )
    np.testing.assert_allclose(y.numpy(), np.tanh(values @ kernel.numpy()))


def adamw(w, slope, state, t):
    state[:] = 0.9 * state[0] + 0.1 * slope, 0.999 * state[1] + 0.001 * slope**2
    change = state[0] / (1 - 0.9**t) / (np.sqrt(state[1] / (1 - 0.999**t)) + 1e-8)
    return w * (1 - 0.1 * 0.01) - 0.1 * change


@pytest.mark.parametrize(
    ("optimizer", "rule"),
    [
        (el.optimize.SgdOptimizer, lambda w, slope, *_: w - 0.1 * slope),
        (el.optimize.AdamWOptimizer, adamw),
    ],
)
@pytest.mark.parametrize("scheduled", [False, True])
def test_optimizers_follow_their_formulas(mesh, optimizer, rule, scheduled):
    expected, state = np.array([1.0, -2, 0.5]), [0, 0]
    w = stored(mesh, expected, "i:3")
    rate = el.constant(mesh, 0.1, dtype="float64") if scheduled else 0.1
    runtime = el.Runtime(mesh.graph, "x:2", "i:x")
    step = runtime.compile([], optimizer(rate).minimize(el.reduce_sum(el.sin(w))))
    for t in range(1, 6):
        step()
        expected = rule(expected, np.cos(expected), state, t)
    np.testing.assert_allclose(runtime.run([w])[0], expected, rtol=1e-12)
