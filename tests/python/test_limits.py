"""The limits of docs/limits.md. Each is refused within a cap on memory and on processor time."""

import ctypes
import gc
import json
import os
import re
import resource
import runpy
import signal
import struct
from pathlib import Path

import numpy as np
import pytest
from graph_tools import new_mesh

import einloom as el

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
MOST_BYTES = 400 << 20
MOST_SECONDS = 20  # Of processor time: the refusals take a hundredth of it, and the work hours.


def error_under_a_cap(call):
    """The error that `call` raises in a child that has little memory and time."""
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (in_use + MOST_BYTES,) * 2)
            signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
            call()
        except Exception as error:
            os.write(writer, f"{type(error).__name__}: {error}".encode()[:2000])
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, errors="replace") as pipe:
        assert os.waitpid(child, 0)[1] == 0
        return pipe.read()


def axes(count):
    return [(f"axis{i}", 1) for i in range(count)]


def load(header, size=None, name="file"):
    """Loads a file that starts with `header`, and whose rest is a hole."""
    Path(name).write_bytes(header)
    os.truncate(name, size or len(header))
    return el.load_safetensors("file" if name == "file" else ".")


def framed(text):
    return struct.pack("<Q", len(text)) + text


def header_of_rank(rank):
    return framed(b'{"a":{"dtype":"U8","data_offsets":[0,1],"shape":[1%s]}}' % (b",1" * (rank - 1)))


def load_a_terabyte():
    entry = {"dtype": "U8", "shape": [2**40], "data_offsets": [0, 2**40]}
    header = framed(json.dumps({"vast": entry}).encode())
    load(header, len(header) + 2**40)


def vast_variable():
    return el.get_variable(new_mesh(), "vast", "a:1000000,b:1000000")


def outer_product():
    mesh = new_mesh()
    return el.ones(mesh, axes(40)) * el.ones(mesh, axes(80)[40:])


BEYOND = {
    "rank": (lambda: el.Shape(axes(65)), "at most 64 dimensions"),
    "rank as text": (lambda: el.Shape("a:1," * 100_000), "at most 64 dimensions"),
    "rank of a product": (outer_product, "at most 64 dimensions"),
    "rank of an einsum": (lambda: el.einsum("i->" + "i" * 65, [1]), "64"),
    "rank in a file": (lambda: load(header_of_rank(65) + b"x"), "at most 64 axes"),
    "vast rank in a file": (lambda: load(header_of_rank(20_000_000) + b"x"), "at most 64 axes"),
    "elements": (lambda: el.ones(new_mesh(), "a:4294967296,b:4294967296").numpy(), "64-bit"),
    "operands": (lambda: el.einsum("i," * 10_000 + "i", *[[1]] * 10_001), "at most 10000"),
    "vast operands": (lambda: el.einsum_shape("i," * 10_000_000), "at most 10000"),
    "named operands": (lambda: el.einsum([el.ones(new_mesh(), "i:2")] * 100_000), "at most 10000"),
    "labels": (lambda: el.einsum([1], [1_000_000]), "1000000"),
    "header": (lambda: load(struct.pack("<Q", 100_000_001), 2**30), "the limit is 100000000"),
    "index": (lambda: load(b"{", 2**30 + 1, "einloom-checkpoint.json"), "too large"),
    "mesh": (lambda: el.Runtime(el.Graph(), "a:65537"), "65536"),
    "vast mesh": (lambda: el.Runtime(el.Graph(), "a:2147483648,b:2147483648"), "65536"),
    "mesh as a count": (lambda: el.Runtime(el.Graph(), 2**40, "auto"), "65536"),
    "mesh to search": (lambda: el.auto.layout_and_mesh_shape(el.Graph(), 2**61 - 1), "65536"),
    "mesh groups": (lambda: el.processor_groups("a:2147483648,b:2", [0]), "65536"),
    "pieces": (lambda: el.unstack(el.ones(new_mesh(), "i:2000000"), "i"), "1048576"),
    "layers": (lambda: el.transformer.LayerStack([], 10_001), "at most 10000"),
}
TOO_LARGE = {
    "variable": (lambda: vast_variable().numpy(), r"4000000000000 bytes .* vast"),
    "output": (
        lambda: el.exp(el.ones(new_mesh(), "a:100000,b:10000"), name="vast").numpy(),
        "3.73 .* vast",
    ),
    "file": (load_a_terabyte, r'1024.00 GiB\) for tensor "vast"'),
    "einsum": (lambda: el.einsum("i,j", *[np.ones(10**6)] * 2), "8000000000000 bytes"),
    "batch": (lambda: el.models.TextData(["ab"], 0, 2**37, 2).training_batch(0, 0), "1024.00 GiB"),
}


@pytest.mark.parametrize("limit", [*BEYOND, *TOO_LARGE])
def test_a_limit_is_refused_cheaply(limit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    call, message = (BEYOND | TOO_LARGE)[limit]
    kind = "ValueError" if limit in BEYOND else "MemoryError"
    assert re.match(f"{kind}: .*{message}", error := error_under_a_cap(call)), error


def test_the_limits_themselves_are_accepted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = el.get_variable(new_mesh(), "x", axes(64), initializer=3)
    runtime = el.Runtime(x.graph)
    runtime.save("checkpoint")
    assert el.load_safetensors("checkpoint")["x"].ndim == runtime.run([x + 1])[0].ndim == 64
    assert load(header_of_rank(64) + b"x")["a"].ndim == 64
    assert el.einsum("i," * 9_999 + "i", *[[1.0, -1.0]] * 10_000) == 2
    assert el.Runtime(x.graph, "a:256,b:256").compile([x]).predicted_bytes == 0


def test_the_bytes_of_an_all_gather_on_the_largest_mesh():
    count = 65_536  # Listing each pair of processors would take many minutes.
    x = el.get_variable(new_mesh(), "x", [("a", count)], "int8")
    program = el.Runtime(x.graph, f"all:{count}", "a:all").compile([x])
    assert program.predicted_bytes == count * (count - 1)


def bytes_in_use():
    """By malloc's own count, which unlike the resident size is exact."""

    class Counts(ctypes.Structure):
        _fields_ = (("values", ctypes.c_size_t * 10),)

    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = Counts
    gc.collect()
    values = mallinfo().values
    return values[4] + values[7]  # In mappings, and in the heap.


@pytest.mark.parametrize(
    ("work", "calls"), [("training", 3000), ("einsums", 3000), ("graphs", 300)]
)
def test_memory_stays_flat(work, calls):
    call = runpy.run_path(Path(__file__).parents[2] / "bench/memory_growth.py")[work]()
    sizes = []
    for _ in range(2):
        for _ in range(calls):
            call()
        sizes.append(bytes_in_use())
    # The smallest block of malloc has 32 bytes. A full cache of plans swings by a few percent.
    assert sizes[1] - sizes[0] < (300_000 if work == "einsums" else 32 * calls)
