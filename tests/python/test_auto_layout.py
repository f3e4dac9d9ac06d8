"""The layout search, against brute force."""

import itertools
import math
import re

import numpy as np
import pytest
from graph_tools import new_mesh
from random_graphs import RandomGraph

import einloom as el

# Slow processors, so that splitting tiny tensors can pay.
SLOW = el.auto.Machine(
    flops=1e3, memory_bandwidth=1e4, link={"latency": 0.01, "bandwidth": 2e3}, axes={"y": {}}
)


def product():
    mesh = new_mesh()
    return el.einsum([el.zeros(mesh, "a:10,b:5"), el.zeros(mesh, "b:5,c:20")], "a:10,c:20")


def axes_of(layout, mesh_shape):
    dims = map(el.convert_to_dimension, [("a", 10), ("b", 5), ("c", 20)])
    return [layout.tensor_dimension_to_mesh_axis(dim, mesh_shape) for dim in dims]


def test_the_layout_of_a_product():
    z, mesh_shape = product(), el.convert_to_shape("m1:4,m2:2")
    assert axes_of(el.auto.layout(z.graph, mesh_shape, [z]), mesh_shape) == [1, None, 0]


def test_the_layout_and_mesh_shape_of_a_product():
    z = product()
    layout, mesh_shape = el.auto.layout_and_mesh_shape(z.graph, 8, [z])
    assert axes_of(layout, mesh_shape) == [1, None, 0]
    assert mesh_shape.dims == [el.Dimension("mesh_0", 4), el.Dimension("mesh_1", 2)]
    layout, mesh_shape = el.auto.layout_and_mesh_shape(z.graph, 8, [z], 1)
    assert axes_of(layout, mesh_shape) == [None, None, None]
    assert mesh_shape.dims == [el.Dimension("mesh_0", 8)]


def shapes_of(count, most, largest=math.inf):
    if count == 1:
        yield []
    for size in range(count if most else 0, 1, -1):
        if count % size == 0 and size <= largest:
            yield from ([size, *rest] for rest in shapes_of(count // size, most - 1, size))


class PlainGraph:
    """A random graph of one operation per tensor, with a model of its memory in Python."""

    def __init__(self, seed):
        random = self.random = np.random.default_rng(seed)
        self.sizes = {name: int(random.choice([2, 3, 4, 6, 8, 12])) for name in "abcde"}
        mesh = new_mesh()
        self.operands = {}
        for i in range(random.integers(2, 12)):
            xs = self.some(list(self.operands), 2) if i > 1 and random.random() < 0.7 else []
            first, second = [set(x.shape.dimension_names) for x in xs] or [set(), set()]
            if not xs:
                dims = self.some(list(self.sizes.items()), random.integers(1, 4))
                y = el.placeholder(mesh, f"x{i}", dims)
            elif first & second and random.random() < 0.7:
                y = el.einsum(xs, sorted(first ^ second) + sorted(first & second)[1:])
            else:
                y = xs[0] + xs[1]
            self.operands[y] = set(xs)
        self.graph = mesh.graph
        self.outputs = self.some(list(self.operands), random.integers(3))
        assert self.graph.to_string.count("\n") == len(self.operands)
        self.moments = list(self.schedule())

    def some(self, options, count):
        return [options[i] for i in self.random.permutation(len(options))[:count]]

    def schedule(self):
        waiting, live = dict(self.operands), set()

        def is_needed(x, apart=None):
            return x in self.outputs or any(x in xs for y, xs in waiting.items() if y is not apart)

        def growth(y):
            return y.size * is_needed(y) - sum(x.size for x in waiting[y] if not is_needed(x, y))

        while waiting:
            y = min((y for y, xs in waiting.items() if not xs & set(waiting)), key=growth)
            del waiting[y]
            yield live | {y}
            live = {x for x in live | {y} if is_needed(x)}

    def score(self, sizes, axes):
        """The peak and the negated number of rules, or None if the layout isn't allowed."""
        if any(self.sizes[name] % sizes[axis] for name, axis in axes.items()):
            return None
        for y, xs in self.operands.items():
            names = {name for x in (y, *xs) for name in x.shape.dimension_names} & set(axes)
            if len({axes[name] for name in names}) < len(names):
                return None
        parts = {name: sizes[axis] for name, axis in axes.items()}
        local = {x: math.prod(n // parts.get(d, 1) for d, n in x.shape) for x in self.operands}
        return max(4 * sum(local[x] for x in moment) for moment in self.moments), -len(axes)

    def best(self, sizes):
        names = sorted({name for x in self.operands for name in x.shape.dimension_names})
        choices = itertools.product([None, *range(len(sizes))], repeat=len(names))
        layouts = ({n: a for n, a in zip(names, c, strict=True) if a is not None} for c in choices)
        return min(filter(None, (self.score(sizes, axes) for axes in layouts)))

    def score_of(self, layout, mesh_shape):
        axes = {name: layout.tensor_dimension_to_mesh_axis(name, mesh_shape) for name in self.sizes}
        axes = {name: axis for name, axis in axes.items() if axis is not None}
        return self.score(mesh_shape.to_integer_list, axes)


def test_least_memory_matches_brute_force():
    for seed in range(300):
        g = PlainGraph(seed)
        mesh_shape = el.Shape(["x:2", "x:3,y:2", "x:2,y:2", "x:1,y:4", "x:2,y:2,z:3"][seed % 5])
        layout = el.auto.layout(g.graph, mesh_shape, g.outputs)
        assert g.score_of(layout, mesh_shape) == g.best(mesh_shape.to_integer_list), seed
        if seed % 6 == 0:
            count = [4, 6, 8, 9, 12][seed % 5]
            sizes = min(shapes_of(count, 3), key=lambda sizes: g.best(sizes)[0])
            layout, mesh_shape = el.auto.layout_and_mesh_shape(g.graph, count, g.outputs, None)
            assert mesh_shape.dims == [(f"mesh_{i}", size) for i, size in enumerate(sizes)], seed
            assert g.score_of(layout, mesh_shape) == g.best(sizes), seed


def small_graphs(first_seed, count, most_names):
    for seed in itertools.count(first_seed):
        g = RandomGraph(seed, length=3)
        dims = re.findall(r"(\w+):(\d+)", g.mesh.graph.to_string)
        names = sorted({name for name, size in dims if int(size) > 1 and name != "_part"})
        if len(names) <= most_names:
            yield seed, g, names
            if (count := count - 1) == 0:
                return


def every_plan(g, names, mesh_shape, **options):
    """The explanation of each layout that is legal for all of the graph's visible tensors."""
    rules = list(itertools.product(names, el.Shape(mesh_shape).dimension_names))
    plans, pending = {}, [()]
    for layout in pending:
        try:
            # Pinning checks the whole graph, and a one-processor mesh leaves nothing to search.
            units = [(name, 1) for name in el.Shape(mesh_shape).dimension_names]
            el.auto.layout(g.mesh.graph, units, pinned=layout)
        except ValueError:
            continue
        plans[layout] = el.auto.explain(
            g.mesh.graph, mesh_shape, layout, g.outputs, other_layouts=0, **options
        )
        pending += [(*layout, rule) for rule in rules if not layout or rule > layout[-1]]
    return list(plans.values())


@pytest.mark.parametrize(
    ("mesh_shape", "storage", "graphs"),
    [("x:3", [], (0, 150, 5)), ("x:2", ["x"], (1000, 40, 5)), ("x:2,y:3", [], (2000, 40, 3))],
)
def test_least_time_matches_brute_force(mesh_shape, storage, graphs):
    split = []
    for seed, g, names in small_graphs(*graphs):
        options = {"updates": g.updates, "machine": SLOW, "split_variables_over": storage}
        plans = every_plan(g, names, mesh_shape, **options)
        peaks = sorted(plan.peak_bytes for plan in plans)
        for limit in {None, peaks[0], peaks[len(peaks) // 2]}:
            layout = el.auto.layout(
                g.mesh.graph, mesh_shape, g.outputs, objective="time", memory_limit=limit, **options
            )
            own = el.auto.explain(
                g.mesh.graph, mesh_shape, layout, g.outputs, other_layouts=0, **options
            )
            fitting = [plan.seconds for plan in plans if limit is None or plan.peak_bytes <= limit]
            assert own.seconds == pytest.approx(min(fitting), rel=1e-6), seed
            assert limit is None or own.peak_bytes <= limit, seed
        split.append(layout != el.LayoutRules(""))
        with pytest.raises(el.auto.NoLayoutFits, match=f"that any needs is {peaks[0]} bytes"):
            el.auto.layout(
                g.mesh.graph, mesh_shape, g.outputs, objective="time", memory_limit=1, **options
            )
    assert np.mean(split) > 0.5


def perceptron(batch, widths):
    mesh = new_mesh()
    x = el.placeholder(mesh, "x", [("batch", batch), ("io", 16)])
    for i, width in enumerate(widths):
        x = el.layers.dense(x, (f"hidden_{i}", width), activation=el.relu)
    loss = el.reduce_mean(el.square(x))
    return loss, el.optimize.SgdOptimizer(0.1).minimize(loss)


def test_the_fastest_mesh_shape_is_the_best_of_all_shapes():
    for batch, count in [(2, 12), (6, 12), (40, 16), (7, 30)]:
        loss, _ = perceptron(batch, [24, 10, 36])
        options = {"objective": "time", "machine": SLOW}

        def seconds(layout, mesh_shape, loss=loss):
            return el.auto.explain(loss.graph, mesh_shape, layout, [loss], machine=SLOW).seconds

        shapes = [[(f"mesh_{i}", n) for i, n in enumerate(s)] for s in shapes_of(count, 3)]
        best = min(seconds(el.auto.layout(loss.graph, s, [loss], **options), s) for s in shapes)
        chosen = el.auto.layout_and_mesh_shape(loss.graph, count, [loss], 3, **options)
        assert seconds(*chosen) == pytest.approx(best, rel=1e-6)


def test_the_choice_follows_the_model_the_links_and_the_pins():
    def fastest(batch, width, mesh_shape="all:4", **options):
        loss, _ = perceptron(batch, [width])
        return el.auto.layout(loss.graph, mesh_shape, [loss], objective="time", **options)

    assert fastest(100_000, 32) == el.LayoutRules("batch:all")
    assert fastest(100_000, 32, "x:2,y:3") == el.LayoutRules("batch:x,batch:y")
    assert fastest(8, 100_001) == el.LayoutRules("hidden_0:all")
    assert fastest(2, 2) == el.LayoutRules("")
    assert fastest(100_000, 32, pinned="io:all") == el.LayoutRules("io:all")
    slow_rows = el.auto.Machine(axes={"rows": {"latency": 1}})
    assert fastest(100_000, 32, "rows:2,cols:2", machine=slow_rows) == el.LayoutRules("batch:cols")
    hosts = el.auto.Machine(processors_per_host=2, link={"latency": 1})
    assert fastest(100_000, 32, "rows:2,cols:2", machine=hosts) == el.LayoutRules("batch:cols")


@pytest.mark.filterwarnings("error")
def test_sixty_layers_with_names_of_their_own_are_searched_exactly():
    loss, _ = perceptron(64, [1024, 2048, 512] * 20)
    layout = el.auto.layout(loss.graph, "all:4", [loss], objective="time")
    assert len(layout.mesh_dimension_name_to_tensor_dimension_names("all")) >= 20


@pytest.mark.parametrize("objective", ["memory", "time"])
def test_if_nothing_fits_the_error_names_the_largest_tensors(objective):
    loss, _ = perceptron(8, [1000, 3000])
    with pytest.raises(MemoryError, match=r"no layout fits in 1024 bytes") as refusal:
        el.auto.layout(loss.graph, "all:2", [loss], objective=objective, memory_limit=1024)
    assert isinstance(refusal.value, ValueError)
    assert "dense_1/kernel (hidden_0:1000,hidden_1:3000): 5.72 MiB" in str(refusal.value)


@pytest.mark.parametrize("count", [1, 2])
def test_a_runtime_keeps_to_the_machines_memory(count):
    loss, _ = perceptron(8, [1000, 3000])
    runtime = el.Runtime(loss.graph, count, "auto", machine=el.auto.Machine(memory=1024))
    with pytest.raises(el.auto.NoLayoutFits, match=f"in {1024 * count} bytes"):
        runtime.compile([loss])


@pytest.mark.parametrize(
    ("count", "options", "message"),
    [
        (0, {}, "from 1 to 65536 processors"),
        (4, {"max_mesh_shape_dimensions": 0}, "at least 1"),
        (4, {"objective": "speed"}, 'not "speed"'),
        (4, {"memory_limit": math.nan}, "number of bytes"),
        (4, {"pinned": "a:rows"}, "no such dimension"),
        (4, {"pinned": "a:mesh_0,b:mesh_0"}, "are both split"),
        (4, {"outputs": [product()]}, "another graph"),
    ],
)
def test_bad_arguments(count, options, message):
    with pytest.raises(ValueError, match=message):
        el.auto.layout_and_mesh_shape(product().graph, count, **options)


@pytest.mark.parametrize("objective", ["memory", "time"])
def test_an_empty_graph_and_a_single_processor(objective):
    layout, mesh_shape = el.auto.layout_and_mesh_shape(el.Graph(), 1, objective=objective)
    assert (layout, mesh_shape) == (el.LayoutRules(""), el.Shape("mesh_0:1"))


def test_an_automatic_runtime_trains_as_an_unsplit_one_does():
    loss, updates = perceptron(30, [50, 7])
    x = np.random.default_rng(0).normal(size=(30, 16))
    plain = el.Runtime(loss.graph).compile([loss], updates)
    expected = [plain(x=x)[0] for _ in range(3)]
    for mesh_shape, layout in [(6, "auto"), ("x:2,y:3", "auto"), ("x:2,y:3", "auto,io:y")]:
        runtime = el.Runtime(loss.graph, mesh_shape, layout, machine=SLOW)
        step = runtime.compile([loss], updates)
        np.testing.assert_allclose([step(x=x)[0] for _ in range(3)], expected, rtol=1e-5)
        assert runtime.mesh_shape.size == 6
        assert runtime.layout != el.LayoutRules("")
    assert runtime.layout.tensor_dimension_to_mesh_axis("io", runtime.mesh_shape) == 1


def test_an_automatic_runtime_plans_for_training_whatever_runs_first():
    loss, updates = perceptron(100_000, [32])
    runtime = el.Runtime(loss.graph, "all:4", "auto")
    runtime.run(loss.graph.all_variables)
    assert runtime.layout == el.LayoutRules("batch:all")
    with pytest.raises(MemoryError, match="no layout fits"):
        el.Runtime(loss.graph, 4, "auto", memory_limit=1000).compile([loss], updates)
    with pytest.raises(ValueError, match='layout="auto"'):
        el.Runtime(loss.graph, 4, "batch:all")


def test_an_automatic_layout_is_legal_for_the_rest_of_the_graph():
    mesh = new_mesh()
    a, b = el.get_variable(mesh, "a", "i:1000"), el.get_variable(mesh, "b", "j:1000")
    first, both = el.reduce_sum(el.exp(a)) * el.reduce_sum(el.exp(b)), a * b
    runtime = el.Runtime(mesh.graph, "x:2", "auto", machine=SLOW)
    runtime.run([first])
    assert len(runtime.layout.mesh_dimension_name_to_tensor_dimension_names("x")) == 1
    np.testing.assert_array_equal(runtime.run([both])[0], both.numpy())
