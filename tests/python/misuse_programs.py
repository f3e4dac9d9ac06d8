"""Misuse that could crash or hang the interpreter. test_misuse.py runs each in a process."""

import gc
import os
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from graph_tools import new_mesh, stored
from misuse_cases import World
from trainer import Trainer

import einloom as el

PROGRAMS = {}


def program(function):
    PROGRAMS[function.__name__] = function


def together(*tasks):
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(len(tasks)) as pool:
        return [future.result() for future in [pool.submit(task) for task in tasks]]


def busy_runtime(seconds):
    """A runtime, a variable of it, and a thread that is inside one of its calls."""
    w = stored(new_mesh(), [1.0], "i:1")
    runtime = el.Runtime(w.graph)
    inside = threading.Event()
    slow = el.cwise(lambda a: (inside.set(), time.sleep(seconds), a)[-1], [w])
    thread = threading.Thread(target=runtime.compile([slow]), daemon=True)
    thread.start()
    inside.wait()
    return runtime, w, thread


@program
def tensors_of_two_graphs():
    a, b = stored(new_mesh(), [1.0], "i:1"), stored(new_mesh(), [1.0], "i:1")
    for misuse in [
        lambda: a + b,
        lambda: el.einsum([a, b]),
        lambda: el.gradients([a], [b]),
        lambda: el.assign(a, b),
        lambda: el.Runtime(a.graph).run([b]),
        lambda: el.Runtime(a.graph).run([], el.assign(b, 1)),
        lambda: el.scan(lambda *_: (b, None), a, None, "step:2"),
    ]:
        with pytest.raises(ValueError, match="graph"):
            misuse()


@program
def a_deleted_graph():
    graph = el.Graph()
    x = stored(el.Mesh(graph, "mesh"), [1.0, 2.0], "i:2")
    step = el.Runtime(graph).compile([el.cwise(lambda a, x=x: a * x.size, [x])])
    shape, y = x.shape, x * 3
    del graph, x
    gc.collect()
    assert y.numpy().tolist() == [3, 6]
    del y
    gc.collect()
    assert step()[0].tolist() == [2, 4] and shape.size == 2


@program
def feeds_that_are_no_arrays():
    x = el.placeholder(new_mesh(), "x", "i:2")
    step = el.Runtime(x.graph, "all:2", "i:all").compile([x])
    for wrong in [None, "ab", x, [[1], 2], [None, 1], {}, 3, np.ones(0), np.ones((2, 1)), [1j, 1]]:
        with pytest.raises((TypeError, ValueError)):
            step(x=wrong)
    for names in [{}, {"\ud800": [1, 2]}, {"x\0": [1, 2]}]:
        with pytest.raises(ValueError):
            step(**names)
    assert step(x=[1, 2])[0].tolist() == [1, 2]


@program
def arguments_without_an_end_or_an_encoding():
    world = World()
    for call in [
        "el.cast(x, '\\ud800')",
        "el.Shape('\\ud800:3')",
        "el.Shape(forever('d:3'))",
        "el.get_variable(mesh, 'v', X, initializer=endless_function)",
        "el.einsum('i', [1], optimize=range(2**60))",
        "el.layers.lstm(x, 'length', 'new:2', num_layers=2**30)",
        "el.transformer.LayerStack([], 2**40)",
    ]:
        with pytest.raises((TypeError, ValueError)):
            world(call)


@program
def a_limit_that_is_not_a_number():
    world = World()
    model, ids = world("instance('Unitransformer')"), world("ids * 0")
    tokens = [model.decode(ids, max_decode_length=4, max_steps=n).numpy() for n in (np.nan, None)]
    np.testing.assert_array_equal(*tokens)


@program
def exceptions_in_callbacks():
    x = stored(new_mesh(), [1.0, 2.0], "i:2")
    for error in (ZeroDivisionError, KeyboardInterrupt, SystemExit, StopIteration, MemoryError):

        def throw(*_, error=error):
            raise error

        for use in [
            lambda: el.cwise(throw, [x]),
            lambda: el.scan(lambda y, _: (el.cwise(throw, [y]), None), x, None, "step:2")[0],
            lambda: el.while_loop(throw, throw, [x]),
            lambda: el.gradients([el.custom_gradient(el.exp, throw, [x])], [x]),
            lambda: el.get_variable(x.mesh, "w", "i:2", initializer=throw),
            lambda: el.layers.dense(x, "j:2", activation=throw),
        ]:
            with pytest.raises(error):
                el.Runtime(x.graph, "all:2", "i:all").run([use()])
    assert (x + 1).numpy().tolist() == [2, 3]


@program
def callbacks_that_never_end():
    def again(x):
        return el.recompute_grad(again, [x])

    def run_again(_):
        return y.numpy()

    x = stored(new_mesh(), [1.0], "i:1")
    y = el.cwise(run_again, [x])
    for endless in (lambda: again(x), y.numpy):
        with pytest.raises(RecursionError):
            endless()


@program
def a_callback_keeps_its_arguments():
    kept = []
    x = el.range(new_mesh(), "i:500000", "float32")
    (y,) = el.custom_operation(lambda *given: kept.extend(given) or 0, [x + 1], [([], "float32")])
    y.numpy()
    (x * 0).numpy()
    assert kept[0].size("i") == kept[1][-1] == 500000


@program
def a_callback_that_holds_a_tensor_is_collected():
    def build():
        def scaled(array):
            return array * x.size

        x = stored(new_mesh(), [1.0, 2.0], "i:2")
        mesh, graph = x.mesh, x.graph
        y = el.cwise(scaled, [x], grad_function=lambda _, slope: slope * x if mesh and graph else 0)
        return y, weakref.ref(scaled)

    y, function = build()
    gc.collect()
    assert y.numpy().tolist() == [2, 4]
    step = el.Runtime(y.graph).compile([y])
    del y
    gc.collect()
    assert step()[0].tolist() == [2, 4]
    del step
    gc.collect()
    assert function() is None


@program
def a_callback_that_holds_a_runtime_and_its_programs_is_collected():
    class Model:
        def __init__(self):
            self.w = stored(new_mesh(), [1.0, 2.0], "i:2")
            self.y = el.cwise(self.doubled, [self.w])
            self.update = el.assign(self.w, self.y)
            self.runtime = el.Runtime(self.w.graph, "all:2", "i:all")
            self.step = self.runtime.compile([self.y], [self.update])
            self.unstored = el.Runtime(self.w.graph, 2, "auto").compile([self.y])

        def doubled(self, array):
            return 2 * array

    uses = {
        "step": lambda step: step(),
        "unstored": lambda step: step(),
        "update": lambda update: [update.value.numpy()],
        "runtime": lambda runtime: runtime.run([model().y]),
    }
    for name, use in uses.items():
        whole = Model()
        model, part = weakref.ref(whole), getattr(whole, name)
        del whole
        gc.collect()
        assert use(part)[0].tolist() == [2, 4]
        del part
        gc.collect()
        assert model() is None, name


@program
def a_layer_that_holds_its_model_is_collected():
    tr = el.transformer

    class Layer(tr.TransformerLayer):
        def call(self, context, x):
            return x

    def build():
        layer = Layer()
        stack = tr.make_layer_stack([layer, layer], 1)
        funnel = tr.FunnelTransformerLayerStack([layer, layer], 1, [1], [1])
        encoder = tr.Unitransformer(funnel, 4, 8, None, False, max_length=2, name="encoder")
        decoder = tr.Unitransformer(stack, 4, 8, 8, max_length=2)
        both = tr.Bitransformer(encoder, decoder)
        layer.held = [stack, funnel, encoder, decoder, both, both.encoder, both.decoder]
        return layer.held, weakref.ref(layer)

    for index in range(7):
        held, layer = build()
        part = held[index]
        del held
        gc.collect()
        assert layer().held[index] is part
        tokens = el.ones(new_mesh(), "batch:1,length:2", "int32")
        layer().held[4].call_simple(tokens, tokens, True)
        del part
        gc.collect()
        assert layer() is None, index


@program
def threads_share_a_graph_and_a_runtime():
    trainer = Trainer("all:2", "batch:all")
    runtime, w = trainer.runtime, trainer.variables[0]

    def build_and_run():
        for i in range(20):
            assert runtime.run([el.cwise(np.sign, [w * 0 + i + 1])])[0].min() == 1

    def save_and_restore():
        for _ in range(3):
            runtime.save("checkpoint")
            runtime.restore("checkpoint")

    def look():
        for _ in range(20):
            assert runtime.allocated_bytes >= 0 and trainer.step.explain()

    together(lambda: trainer.train(100), build_and_run, build_and_run, save_and_restore, look)


@program
def threads_trace_loops_in_one_graph():
    x = stored(new_mesh(), [1.0], "i:1")

    def body(y, _):
        time.sleep(0)
        return el.layers.dense(y, "i:1") + el.random_normal(y.mesh, []), None

    def trace():
        for _ in range(20):
            with suppress(ValueError):
                y = el.scan(body, x, None, "step:2")[0]
                el.gradients([y], [x])[0].numpy()

    together(trace, trace, trace)


@program
def a_thread_waits_for_a_callback():
    runtime, w, _ = busy_runtime(0.1)
    assert runtime.allocated_bytes > 0
    runtime, w, _ = busy_runtime(0.1)
    assert el.check_gradients(runtime, [w * w], [w]) < 1e-6


@program
def threads_generate_while_one_builds():
    world = World()
    model, x = world("instance('ByteModel')"), world("x")
    runtime = el.Runtime(x.graph)

    def generate(first):
        for top_k in range(first, first + 4):
            model.generate(runtime, "a", 2, el.models.Sampling(temperature=1, top_k=top_k))

    together(lambda: generate(1), lambda: generate(5), lambda: [x + i for i in range(20000)])


def in_child(task):
    if (child := os.fork()) == 0:
        try:
            task()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


@program
def a_child_goes_on_training():
    trainer, twin = (Trainer("all:2", "batch:all", width=300) for _ in range(2))
    trainer.train(2)
    expected = twin.train(4)[2:]
    in_child(lambda: np.testing.assert_array_equal(trainer.train(2), expected))
    assert trainer.train(2) == expected


@program
def a_child_of_a_busy_process():
    def use():
        with pytest.raises(ValueError, match="fork"):
            runtime.run([w])
        assert el.Runtime(w.graph).run([w]) == [1]

    runtime, w, _ = busy_runtime(1000)
    in_child(use)
    os._exit(0)


@program
def daemon_threads_compute_at_exit():
    a = np.ones((200, 200))
    x = el.random_normal(new_mesh(), "i:300,j:300")
    endless = el.while_loop(lambda y: el.reduce_max(y) > -9, lambda y: [el.sin(y)], [x])[0]
    outputs = [x, endless, el.cwise(lambda b: time.sleep(0.001) or b, [x])]
    tasks = [el.Runtime(x.graph).compile([y]) for y in outputs]
    tasks += [lambda: el.einsum("ij,jk", a, a), lambda: el.load_safetensors("file")]
    el.save_safetensors("file", {"a": a})

    def repeat(task):
        while True:
            task()

    for task in tasks:
        threading.Thread(target=repeat, args=[task], daemon=True).start()
    time.sleep(0.1)

    class Slow:
        def __del__(self, sleep=time.sleep):
            sleep(0.2)

    sys.lingering = Slow()  # The threads come back while the interpreter is being torn down.


@program
def objects_that_were_never_initialized():
    for kind in (el.Graph, el.Tensor, el.Runtime, el.Shape, el.transformer.LayerStack):
        blank = kind.__new__(kind)
        for name in dir(kind):
            with suppress(Exception):
                getattr(blank, name)() if not name.startswith("_") else repr(blank)


if __name__ == "__main__":
    PROGRAMS[sys.argv[1]]()
