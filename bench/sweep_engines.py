"""How each engine runs a case of the sweep.

Inputs are in the engine's own form already. A call returns new C-ordered results, so a view is
copied. The backward pass includes the forward one: it returns the results, and the gradients of all
float inputs and weights for given gradients of the results.
"""

import importlib
import os
import time
import timeit
from functools import cached_property, lru_cache, partial

import numpy as np
import sweep_inputs as inputs

SAMPLED_RESULTS = 8
SAMPLED_ELEMENTS = 23
# Seconds. A first call that takes longer than this is hardly slowed by being the first.
LONG_CALL = 0.25
SHORTEST_SAMPLE = 100e-6


def as_list(result):
    if result is None:
        return []
    return list(result) if isinstance(result, (list, tuple)) else [result]


class Engine:
    """The inputs of one case, each made when the case first asks for it."""

    def __init__(self, dtype, shape):
        self.type_name, self.shape, self.n = dtype, shape, inputs.sizes_of(shape)
        self.module = importlib.import_module(type(self).__name__.lower())
        self.floats = {}

    def __getattr__(self, name):
        if name not in inputs.INPUTS:
            raise AttributeError(name)
        value, kind = self.stored_input(name, self.type_name, self.shape)
        value = self.admit(name, value, kind in "fc")
        if kind in "fc":
            self.floats[name] = value
        setattr(self, name, value)
        return value

    @classmethod
    @lru_cache(maxsize=32)
    def stored_input(cls, name, dtype, shape):
        values = inputs.input_values(name, shape)
        kind = values.dtype.kind
        return cls.convert(values, inputs.type_of(kind, dtype)), kind

    @classmethod
    @lru_cache(maxsize=8)
    def upstream(cls, extents, dtype, number):
        return cls.convert(inputs.noise(extents, 100 + number), dtype)

    def dim(self, name):
        return name, getattr(self.n, name)

    def sources(self, weights):
        return [self.floats[name] for name in sorted(self.floats)] + list(weights)


class Einloom(Engine):
    def __init__(self, dtype, shape):
        super().__init__(dtype, shape)
        self.dtype = dtype
        self.mesh = self.module.Mesh(self.module.Graph(), "mesh")
        self.feeds = {}
        self.updates = []

    @staticmethod
    def convert(values, dtype):
        importlib.import_module("ml_dtypes")  # It teaches NumPy bfloat16.
        return values.astype(dtype)

    def admit(self, name, array, is_float):
        return self.feed(name, array, inputs.dimensions(inputs.INPUTS[name][0], self.n))

    def feed(self, name, array, dims):
        self.feeds[name] = array
        return self.module.placeholder(self.mesh, name, dims, array.dtype)

    def gradients(self, results):
        ys = [y for y in results if np.dtype(y.dtype).kind not in "biu"]
        slopes = []
        for i, y in enumerate(ys):
            array = self.upstream(tuple(y.shape.to_integer_list), np.dtype(y.dtype).name, i)
            slopes.append(self.feed(f"slope{i}", array, y.shape))
        xs = self.sources(self.mesh.graph.trainable_variables)
        return [g for g in self.module.gradients(ys, xs, slopes) if g is not None] if ys else []

    def prepare(self, case, backward, on_mesh):
        """The call to time, or None if there is no gradient."""
        el = self.module
        outputs = as_list(case.einloom(self, el))
        if backward:
            gradients = self.gradients(outputs)
            if not gradients:
                return None
            outputs += gradients
        options = {"mesh_shape": inputs.MESH_SHAPE, "layout": inputs.LAYOUT} if on_mesh else {}
        self.runtime = el.Runtime(self.mesh.graph, **options)
        first_values = []
        for i, w in enumerate(self.mesh.graph.trainable_variables):
            values = self.convert(inputs.weight_values(w.shape.to_integer_list, i), self.dtype)
            first_values.append(el.assign(w, el.import_array(self.mesh, values, w.shape, w.dtype)))
        if first_values:
            self.runtime.run([], first_values)
        program = self.program = self.runtime.compile(outputs, self.updates)
        feeds = self.feeds
        return lambda: program(**feeds)

    def updated_weights(self):
        return self.runtime.run(self.mesh.graph.trainable_variables)

    @staticmethod
    def elements(result, positions):
        return result.reshape(-1)[positions].astype("complex128")


class Torch(Engine):
    def __init__(self, dtype, shape):
        # Two of its threads on one core would spin for each other, for milliseconds.
        os.environ.setdefault("OMP_PROC_BIND", "true")
        super().__init__(dtype, shape)
        self.dtype = getattr(self.module, dtype)
        self.backward = False
        self.given = []
        self.parameters = []
        self.kept = None

    @staticmethod
    def convert(values, dtype):
        import torch

        return torch.from_numpy(values).to(getattr(torch, dtype), copy=True)

    def admit(self, name, tensor, is_float):
        self.given.append(tensor)
        return tensor.detach().requires_grad_(is_float and self.backward)

    def weights(self, *shapes):
        if not self.parameters:
            for i, names in enumerate(shapes):
                extents = [size for _, size in inputs.dimensions(names, self.n)]
                values = self.convert(inputs.weight_values(extents, i), self.type_name)
                self.parameters.append(values.requires_grad_(self.backward))
        return self.parameters

    def once(self, make):
        """What `make` returned at the first call, for what a user would keep between calls."""
        if self.kept is None:
            self.kept = make()
        return self.kept

    @cached_property
    def functional(self):
        return self.module.nn.functional

    def prepare(self, case, backward, on_mesh):
        torch, build = self.module, case.torch
        self.backward = backward
        slopes = []

        def with_gradients():
            results = as_list(build(self, torch))
            ys = [y for y in results if y.requires_grad]
            for i, y in enumerate(() if slopes else ys):
                slopes.append(self.upstream(tuple(y.shape), str(y.dtype).split(".")[1], i))
            found = torch.autograd.grad(
                ys, self.sources(self.parameters), slopes, allow_unused=True
            )
            return results + [g for g in found if g is not None]

        compute = with_gradients if backward else lambda: as_list(build(self, torch))
        views = None

        def call():
            nonlocal views
            results = compute()
            if views is None:
                views = self.views_among(results, slopes)
            for i in views:
                results[i] = results[i].detach().clone(memory_format=torch.contiguous_format)
            return results

        return call

    def views_among(self, results, slopes):
        taken = {t.untyped_storage().data_ptr() for t in self.given + self.parameters + slopes}
        seen, views = set(), []
        for i, result in enumerate(results):
            is_shared = result.untyped_storage().data_ptr() in taken or result.data_ptr() in seen
            if is_shared or not result.is_contiguous() or result.is_conj():
                views.append(i)
            seen.add(result.data_ptr())
        return views

    def updated_weights(self):
        return self.parameters

    def elements(self, result, positions):
        return result.detach().reshape(-1)[positions].to(self.module.complex128).numpy()


def sample(engine, results):
    """A few elements of some of the results, as lists of floats."""
    samples = []
    for result in results[:: len(results) // SAMPLED_RESULTS + 1]:
        count = int(np.prod(result.shape))
        # Multiples of the golden ratio spread evenly, whatever the shape.
        positions = (np.arange(1, SAMPLED_ELEMENTS + 1) * 0.6180339887 % 1 * count).astype("int64")
        values = engine.elements(result, positions)
        samples.append([*values.real, *(values.imag if values.imag.any() else ()), count])
    return samples


def best_seconds(time_calls, estimate, budget):
    """The least of some samples. Few are affordable, and the first ones still warm the caches."""
    calls = int(SHORTEST_SAMPLE / estimate) + 1
    end = time.perf_counter() + budget
    best = min(time_calls(calls), time_calls(calls))
    while time.perf_counter() < end:
        calls = int(SHORTEST_SAMPLE / best) + 1
        best = min(best, time_calls(calls))
    return best


def measure(engine_name, case, dtype, shape, backward, on_mesh, budget):
    """The seconds of a call and a sample of its results, or None if the engine lacks the case."""
    engine = (Einloom if engine_name == "einloom" else Torch)(dtype, shape)
    call = engine.prepare(case, backward, on_mesh)
    if call is None:
        return None
    start = time.perf_counter()
    try:
        results = call()
    except RuntimeError as error:
        if engine_name == "torch" and any(s in str(error) for s in ("not impl", "nsupported")):
            return None
        raise
    seconds = time.perf_counter() - start
    answer = {"sample": sample(engine, results or engine.updated_weights())}
    del results
    if seconds < LONG_CALL:
        timer = timeit.Timer(call)
        seconds = best_seconds(lambda calls: timer.timeit(calls) / calls, seconds, budget)
    answer["seconds"] = seconds
    if engine_name == "einloom":
        time_calls = partial(engine.program.seconds_per_call, **engine.feeds)
        answer["native_seconds"] = best_seconds(time_calls, seconds, 0)
    return answer
