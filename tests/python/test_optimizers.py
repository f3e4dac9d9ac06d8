"""Optimizers and schedules against NumPy. test_reference.py has Adafactor's and BERT's values."""

import numpy as np
import pytest
from graph_tools import new_mesh, stored

import einloom as el

schedules = el.learning_rate_schedules


def test_momentum_follows_a_schedule_of_the_global_step():
    mesh = new_mesh()
    expected, velocity = np.arange(5.0), 0
    w = stored(mesh, expected, "a:5")
    with el.variable_scope("anywhere"):
        step = el.optimize.get_or_create_global_step(mesh)
    rate = 0.125 * schedules.linear_warmup(step, 10, 2)
    updates = el.optimize.MomentumOptimizer(rate, 0.9).minimize(el.reduce_sum(w * w))
    runtime = el.Runtime(mesh.graph, "x:2", "a:x")
    for t in range(4):
        assert runtime.run([step], updates) == [t]
        velocity = 0.125 * min(1, t / 2) * 2 * expected + 0.9 * velocity
        expected = expected - velocity
    np.testing.assert_allclose(runtime.run([w])[0], expected, rtol=1e-12)
    assert step.name == "global_step"


def test_several_optimizers_advance_the_global_step_once():
    mesh = new_mesh()
    a, b = stored(mesh, [1.0], "a:1"), stored(mesh, [2.0], "a:1")
    loss = el.reduce_sum(a * b)
    updates = el.optimize.AdafactorOptimizer().minimize(loss, [a])
    updates += el.optimize.SgdOptimizer(0.1).minimize(loss, [b])
    runtime = el.Runtime(mesh.graph)
    runtime.run([], updates)
    assert runtime.run([el.optimize.get_or_create_global_step(mesh)]) == [1]


@pytest.mark.parametrize(("clip_norm", "factor"), [(6.5, 0.5), (20, 1), (np.inf, 1)])
def test_clipping_scales_all_gradients_together(clip_norm, factor):
    mesh = new_mesh()
    grads = [stored(mesh, np.float32([3, 4]), "a:2"), None, stored(mesh, np.float16([12]), "b:1")]
    (a, none, b), norm = el.optimize.clip_by_global_norm(grads, clip_norm)
    a, b, norm = el.Runtime(mesh.graph, "x:2", "a:x").run([a, b, norm])
    assert (none, norm, b.dtype) == (None, 13, np.float16)
    assert [*a, *b] == [3 * factor, 4 * factor, 12 * factor]


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (lambda t: schedules.linear_warmup(t, 100, 20), [0, 0.5, 1, 1, 1, 1]),
        (lambda t: schedules.linear_warmup(t, 100, 0), [1] * 6),
        (lambda t: schedules.linear_decay(t, 100), [1, 1, 1, 0.5, 0, 0]),
        (
            lambda t: schedules.cosine_decay(t, 100, 0.2),
            0.6 + 0.4 * np.cos(np.pi * np.array([0, 0.1, 0.5, 0.95, 1, 1])),
        ),
        (
            lambda t: schedules.learning_rate_schedule_noam(t, 100, 25, multiplier=2),
            [0.4, 0.4, 2 / 50**0.5, 1 / 95**0.5, 0, 0],
        ),
        (
            lambda t: el.optimize.adafactor_decay_rate_adam(t, 0.9),
            [1 - 0.1 / (1 - 0.9 ** (t + 1)) for t in (0, 10, 50, 95, 100, 200)],
        ),
    ],
)
def test_schedules(schedule, expected):
    steps = el.import_array(new_mesh(), np.array([0, 10, 50, 95, 100, 200]), "t:6")
    np.testing.assert_allclose(schedule(steps).numpy(), expected, rtol=1e-6, atol=1e-12)


def test_adamw_spares_the_excluded_variables():
    mesh = new_mesh()
    ws = [el.get_variable(mesh, name, [], initializer=1) for name in ("kernel", "norm/scale")]
    optimizer = el.optimize.AdamWOptimizer(0.5, 0.5, exclude_from_weight_decay=["scale$"])
    runtime = el.Runtime(mesh.graph)
    runtime.run([], optimizer.apply_grads([el.zeros_like(w) for w in ws], ws))
    assert runtime.run(ws) == [0.75, 1]


def test_bad_arguments_are_named():
    w = stored(new_mesh(), [1.0], "a:1")
    with pytest.raises(ValueError, match="momentum is 1"):
        el.optimize.MomentumOptimizer(0.1, 1)
    with pytest.raises(ValueError, match="no gradients"):
        el.optimize.clip_by_global_norm([None], 1)
    with pytest.raises(ValueError, match="not a regular expression"):
        el.optimize.AdafactorOptimizer(exclude_from_parameter_scale=["("]).apply_grad(w, w)
