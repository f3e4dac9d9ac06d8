"""Each of these calls would take minutes at least."""

import os
import signal
import threading
from contextlib import contextmanager

import numpy as np
import pytest
from graph_tools import new_mesh, stored

import einloom as el


@contextmanager
def ctrl_c_soon():
    # A background job starts with the signal ignored.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)


def endless_loop(x):
    return el.while_loop(lambda y: y > 0, lambda y: [y * 1], [x])[0]


def one_huge_product(x):
    ramp = x * el.range(x.mesh, "k:4000000", x.dtype)
    a, b = (el.sliding_window(ramp, "k", (name, 4000)) for name in "ij")
    return el.reduce_max(el.einsum([a, b], "i,j"))


def many_products(x):
    w = el.random_normal(x.mesh, "i:1500,j:1500")
    y = w * x
    for _ in range(2000):
        y = el.rename_dimension(el.einsum([y, el.rename_dimension(w, "i", "k")], "i,k"), "k", "j")
    return el.reduce_max(y)


def one_huge_sum(x):
    return el.reduce_sum(el.random_normal(x.mesh, "i:4000000,j:4000000") * x)


def one_long_attention(x):
    q = el.random_normal(x.mesh, "length:2000000,key:1") * x
    k = el.rename_dimension(q, "length", "memory_length")
    return el.reduce_max(el.layers.attention(q, k, el.rename_dimension(k, "key", "value")))


@pytest.mark.parametrize(
    "work", [endless_loop, one_huge_product, many_products, one_huge_sum, one_long_attention]
)
def test_ctrl_c_stops_a_call_and_leaves_the_variables(work):
    w = stored(new_mesh(), np.float32(1), [])
    update = el.assign_add(w, 1)
    # A GPU finishes what is queued.
    runtime = el.Runtime(w.graph, device=None if work is endless_loop else "cpu")
    step = runtime.compile([work(update.value)], [update])
    with pytest.raises(KeyboardInterrupt), ctrl_c_soon():
        step()
    assert runtime.run([w], [update]) == [1]


def test_a_callback_that_uses_its_own_runtime_gets_an_error():
    w = stored(new_mesh(), [1.0], "i:1")
    runtime = el.Runtime(w.graph)
    with pytest.raises(ValueError, match="runtime that is running it"):
        runtime.run([el.cwise(lambda _: runtime.run([w])[0], [w])])
