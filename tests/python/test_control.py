"""Loops, and users' own operations and gradients: what op_cases.py can't express."""

import re

import numpy as np
import pytest
from graph_tools import new_mesh, stored

import einloom as el


@pytest.fixture
def mesh():
    return new_mesh()


def temporary_bytes(program):
    return program.explain().arena_bytes


@pytest.mark.parametrize(("start", "steps"), [([1, 1, 1], 0), ([27, 6, 1], 111)])
def test_while_loop_runs_as_long_as_the_data_says(mesh, start, steps):
    def collatz(n, count):
        return el.where(n > 1, el.where(el.equal(n % 2, 0), n // 2, 3 * n + 1), n), count + 1

    inputs = [stored(mesh, start, "i:3"), el.zeros(mesh, [], "int32")]
    results = el.while_loop(lambda n, _: el.reduce_any(n > 1), collatz, inputs)
    n, count = el.Runtime(mesh.graph, "x:2", "i:x").run(results)
    assert (n.tolist(), count) == ([1, 1, 1], steps)


def test_loops_are_not_unrolled(mesh):
    def listing(length):
        xs = el.placeholder(mesh, f"x{length}", [("t", length), ("i", 3)])
        last, _ = el.scan(lambda h, x: (el.tanh(h + x), None), el.zeros(mesh, "i:3"), xs, "t")
        return el.Runtime(mesh.graph).compile(el.gradients([last], [xs])).listing()

    assert listing(5).count("\n") == listing(1_000_000).count("\n")


def test_a_scan_of_no_steps(mesh):
    h, xs = stored(mesh, [1.0, 2.0], "i:2"), el.zeros(mesh, "t:0,i:2", "float64")
    last, ys = el.scan(lambda h, x: (h * x, h), h, xs, "t")
    values = el.Runtime(mesh.graph, "x:2", "t:x").run([last, ys, *el.gradients([last], [h, xs])])
    assert [v.tolist() for v in values] == [[1, 2], [], [1, 1], []]


def test_random_numbers_in_a_loop_are_fresh_and_the_gradient_sees_the_same(mesh):
    xs = el.ones(mesh, "t:4,i:5")
    _, ys = el.scan(lambda _, x: (None, x * el.random_uniform(mesh, "i:5")), None, xs, "t")
    program = el.Runtime(mesh.graph).compile([ys, *el.gradients([ys], [xs])])
    (first, slope), (second, _) = program(), program()
    assert len(np.unique([first, second])) == 40
    np.testing.assert_array_equal(slope, first)


def test_a_loop_may_span_meshes(mesh):
    other = el.Mesh(mesh.graph, "other")
    xs = stored(mesh, np.arange(12.0).reshape(4, 3), "t:4,i:3")

    def step(carry, x):
        a = carry[0] + x
        return [a, carry[1] + el.replace_mesh(a, other)], None

    (_, total), _ = el.scan(step, [el.zeros(m, "i:3", "float64") for m in (mesh, other)], xs, "t")
    runtime = el.Runtime(
        mesh.graph, "x:2", "i:x", meshes={"other": el.MeshOptions("y:3", "i:y", [2, 3, 4])}
    )
    value, slope = runtime.run([total, *el.gradients([total], [xs])])
    assert (value.tolist(), slope[:, 0].tolist()) == ([30, 40, 50], [4, 3, 2, 1])


def deep_model(x, wrap=lambda f, xs: f(*xs)):
    def block(x):
        wide = el.layers.dense(x, "wide:256", activation=el.tanh)
        return el.layers.dense(wide, "io:4")

    for _ in range(8):
        x = wrap(block, [x])
    return x


def test_recompute_grad_saves_memory(mesh):
    def training(wrap):
        y = deep_model(el.random_normal(new_mesh(), "batch:512,io:4"), wrap)
        return el.Runtime(y.graph).compile(el.gradients([y], y.graph.trainable_variables))

    plain, thrifty = training(lambda f, xs: f(*xs)), training(el.recompute_grad)
    assert temporary_bytes(thrifty) < temporary_bytes(plain) / 3
    for a, b in zip(thrifty(), plain(), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-5)


def test_microbatches_give_the_whole_batch_s_gradients(mesh):
    def model(features):
        with el.variable_scope("model"):
            y = el.layers.dense(features["x"], "out:5", activation=el.tanh, name="layer")
        return {"loss": el.reduce_sum(el.square(y)), "y": y}

    x = stored(mesh, np.random.default_rng(0).normal(size=(3, 12)), "io:3,batch:12")
    features = {"x": el.transpose(el.stop_gradient(x), "batch,io")}
    slopes, outputs = el.serialize_training_step(features, model, "batch", 4)
    whole = model(features)
    assert slopes[0] is None
    expected = [*el.gradients([whole["loss"]], mesh.graph.trainable_variables[1:]), *whole.values()]
    runtime = el.Runtime(mesh.graph, "r:2,c:2", "batch:r,out:c")
    for a, b in zip(
        runtime.run([*slopes[1:], outputs["loss"], outputs["y"]]),
        runtime.run(expected),
        strict=True,
    ):
        np.testing.assert_allclose(a, b, rtol=1e-12, strict=True)


def test_variables_may_be_stored_split_over_the_data_axis():
    def train(**options):
        mesh = new_mesh()
        x = el.random_normal(mesh, "batch:6,io:5", dtype="float64")
        loss = el.reduce_mean(el.sin(el.layers.dense(el.layers.dense(x, "hidden:7"), "io:5") - x))
        runtime = el.Runtime(mesh.graph, "data:3,model:2", "batch:data,hidden:model", **options)
        step = runtime.compile([loss], el.optimize.AdamWOptimizer(0.1).minimize(loss))
        return [step()[0] for _ in range(4)], step.explain()

    losses, explanation = train(split_variables_over=["data"])
    np.testing.assert_allclose(losses, train()[0], rtol=1e-10)
    assert re.search(r"dense/kernel/adam_v.*io over data.*hidden over model", explanation)
    assert "reduce-scatter" in explanation


def test_an_operation_without_inputs_learns_its_offsets(mesh):
    def coordinates(shard):
        return np.arange(shard.offset("i"), shard.offset("i") + shard.output_shapes[0][0])

    (y,) = el.custom_operation(coordinates, [], [("i:5", "int32")], "i", mesh=mesh)
    assert el.Runtime(mesh.graph, "x:7", "i:x").run([y])[0].tolist() == [0, 1, 2, 3, 4]


def test_a_failing_callback_leaves_the_variables_untouched(mesh):
    def refuse(x):
        raise KeyError("from the callback")

    w = stored(mesh, [1.0, 2.0], "i:2")
    update = el.assign(w, w + 1)
    runtime = el.Runtime(mesh.graph)
    with pytest.raises(KeyError, match="from the callback"):
        runtime.run([el.cwise(refuse, [update.value])], [update])
    assert runtime.run([w])[0].tolist() == [1, 2]


def test_the_gradient_checker_finds_a_wrong_gradient(mesh):
    x = el.placeholder(mesh, "x", "i:6", "float64")
    right = el.cwise(np.sin, [x], grad_function=lambda op, g: g * el.cos(x))
    wrong = el.cwise(np.sin, [x], grad_function=lambda op, g: 1.001 * g * el.cos(x))
    runtime = el.Runtime(mesh.graph, "x:2", "i:x")
    assert el.check_gradients(runtime, [right], [x], x=np.arange(6.0)) < 1e-7
    with pytest.raises(ValueError, match=r"gradient of x \(i:6\) is off by 0.000999"):
        el.check_gradients(runtime, [wrong], [x], x=np.arange(6.0))


def test_slicewise_finds_its_dimensions_in_any_input(mesh):
    a, b = el.range(mesh, "a:2"), el.range(mesh, "b:3")
    assert el.slicewise(np.outer, [a, b], "a,b").numpy().tolist() == [[0, 0, 0], [0, 1, 2]]


def leak(x):
    inside = []
    el.scan(lambda _, entry: (None, inside.append(entry) or entry), None, x, "a")
    return inside[0].numpy()


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (leak, ValueError, "used outside"),
        (
            lambda x: el.while_loop(lambda x: x > 0, lambda x: x, [x]),
            ValueError,
            "must be a scalar",
        ),
        (lambda x: el.while_loop(el.reduce_any, lambda x: [x, x], [x]), ValueError, "returns 2"),
        (lambda x: el.while_loop(lambda x: [], el.sin, [x]), TypeError, "must return a tensor"),
        (lambda x: el.while_loop(el.reduce_any, el.to_int32, [x]), TypeError, "makes it int32"),
        (
            lambda x: el.gradients(el.while_loop(el.reduce_any, el.sin, [x]), [x]),
            ValueError,
            "scan",
        ),
        (lambda x: el.scan(lambda h, _: h, x, None, "t:2"), TypeError, r"\(carry, ys\)"),
        (lambda x: el.scan(lambda h, _: (h, h), x, None, "t"), ValueError, "give the size"),
        (lambda x: el.cwise(np.sum, [x]).numpy(), ValueError, r"shape \(\) for a shard of shape"),
        (lambda x: el.cwise(np.sin, [x], "int32").numpy(), TypeError, "returned float32"),
        (lambda x: el.gradients([el.cwise(np.sin, [x])], [x]), ValueError, "no gradient function"),
        (lambda x: el.slicewise(np.sin, [x], splittable_dims="c"), ValueError, 'dimension "c"'),
    ],
)
def test_misuse_names_its_cause(mesh, misuse, error, message):
    with pytest.raises(error, match=message):
        misuse(el.ones(mesh, "a:2,b:3"))
