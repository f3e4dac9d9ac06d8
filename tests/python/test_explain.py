"""Explanations, machine descriptions and profiles."""

import json
import re
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
from graph_tools import compile_at_random, new_mesh
from random_graphs import NAMES, RandomGraph
from test_mpi import launch, needs_mpi

import einloom as el


def product(sizes="m:64,k:32,n:16"):
    m, k, n = el.Shape(sizes)
    mesh = new_mesh()
    a, b = el.get_variable(mesh, "a", [m, k]), el.get_variable(mesh, "b", [k, n])
    return el.tanh(el.einsum([a, b], [m, n], name="c"), name="d")


def test_the_text_gives_splits_collectives_causes_duplicates_and_other_layouts():
    d = product()
    text = el.Runtime(d.graph, "x:2,y:4", "k:y").compile([d]).explain()
    assert "a float32 (m:64,k:32): k over y, 2.00 KiB each" in text
    # Each of four processors gets three terms of its quarter, and then the three other quarters.
    assert f"all-reduce over y of c (m:64,n:16): {6 * 64 * 16} bytes" in text
    assert "partial results of einsum, for d" in text
    assert "einsum over (k:32,m:64,n:16): 1.64e+04 flops, the same on 2 processors along x" in text
    assert "tanh over (m:64,n:16): 1.02e+03 flops, the same on 8 processors along x+y" in text
    assert len(re.findall(r'\n  ".*" on \(x:2,y:4\): .* \(-\d', text)) == 3


def test_the_predicted_time_follows_the_machine():
    d = product()
    links = {"link": {"latency": 0, "bandwidth": 1e18}, "memory_bandwidth": 1e18}
    plan = el.auto.explain(d.graph, "y:4", "k:y", [d], machine=el.auto.Machine(flops=1, **links))
    assert plan.flops == 2 * 64 * 8 * 16 + 64 * 16
    assert plan.seconds == pytest.approx(2 * 64 * 8 * 16 + 8 * 64 * 16)
    slow = el.auto.Machine(flops=1e18, **links, axes={"y": {"latency": 100, "bandwidth": 1}})
    plan = el.auto.explain(d.graph, "y:4", "k:y", [d], machine=slow)
    assert plan.seconds == pytest.approx(4 * 100 + plan.received_bytes)


def test_attention_counts_its_two_products():
    mesh = new_mesh()
    shapes = ["heads:4,length:32,d_k:8", "heads:4,memory:48,d_k:8", "heads:4,memory:48,d_v:16"]
    q, k, v = (el.placeholder(mesh, name, shape) for name, shape in zip("qkv", shapes, strict=True))
    y = el.layers.attention(q, k, v, "length", "memory", "d_k")
    plan = el.auto.explain(mesh.graph, "x:2", "heads:x", [y])
    assert plan.flops == 2 * 2 * 32 * 48 * (8 + 16)


def test_a_loop_counts_once_for_each_step():
    mesh = new_mesh()
    w = el.get_variable(mesh, "w", "i:8,j:8")

    def step(x, _):
        return el.rename_dimension(el.einsum([x, w], "j"), "j", "i"), []

    last, _ = el.scan(step, el.ones(mesh, "i:8"), [], "time:5")
    plan = el.auto.explain(mesh.graph, "x:2", "i:x", [last])
    assert plan.flops == 5 * 2 * 4 * 8
    assert re.search(r"reduce-scatter over x .*: 16 bytes, .*, 5 times", plan)


def test_the_predicted_peak_is_what_is_allocated():
    for seed in range(40):
        g = RandomGraph(seed, length=8)
        runtime, program = compile_at_random(g.random, g.outputs, NAMES, g.updates)
        plan = program.explain()
        assert runtime.allocated_bytes == 0
        program()
        assert runtime.allocated_bytes == plan.peak_bytes > 0, seed


def test_the_predicted_peak_is_what_the_process_grows_by():
    script = """if True:
        import resource
        import einloom as el
        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()
        x = el.random_normal(el.Mesh(el.Graph(), "mesh"), "batch:1000000,io:8")
        h = el.layers.dense(x, "h:32", activation=el.tanh)
        loss = el.reduce_mean(el.layers.dense(h, "y:8"))
        big = el.get_variable(x.mesh, "big", "i:20000000", initializer=1, trainable=False)
        updates = [el.optimize.SgdOptimizer(0.1).minimize(loss), el.assign_add(big, loss)]
        step = el.Runtime(x.graph, "x:3", "batch:x,i:x", device="cpu").compile([loss], updates)
        before = resident()
        step()
        print((resident() - before) / step.explain().peak_bytes)"""
    ratio = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    assert float(ratio) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("layout", ["m:x,n:y", "auto"])
def test_a_terabyte_on_4096_processors_is_explained_here(layout):
    d = product("m:1048576,k:262144,n:1048576")
    loss = el.reduce_sum(d)
    machine = el.auto.Machine(memory=80e9)
    runtime = el.Runtime(d.graph, "x:64,y:64", layout, machine=machine)
    plan = runtime.compile([loss]).explain()
    assert plan.variable_bytes == 2 * 4 * 1048576 * 262144 // 64
    assert "Peak memory of one processor" in plan
    assert (
        plan.seconds
        == el.auto.explain(d.graph, "x:64,y:64", layout, [loss], machine=machine).seconds
    )


def test_a_large_mesh_still_runs_and_refuses_illegal_layouts_at_once():
    d = product()
    np.testing.assert_allclose(el.Runtime(d.graph, "x:70", "m:x").run([d])[0], d.numpy(), atol=1e-6)
    with pytest.raises(ValueError, match='let layout="auto" choose'):
        el.Runtime(d.graph, "x:70", "m:x,k:x").compile([d])


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.open, self.texts = set(), set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}
        self.open += [] if tag in ("meta", "wbr") else [tag]

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        self.texts.append(data)


def test_the_page_is_whole_and_escapes_names():
    odd = "<script>&\"'</svg>"
    mesh = new_mesh()
    w = el.get_variable(mesh, odd, [(odd, 5), ("j", 6)])
    y = el.exp(el.einsum([el.tanh(w, name=odd + "t"), w], ["j"], name=odd + "y"))
    layout = [(odd, odd + "x"), ("j", "y")]
    plan = (
        el.Runtime(mesh.graph, [(odd + "x", 2), ("y", 3), ("z", 2)], layout).compile([y]).explain()
    )
    page = Page(plan._repr_html_())
    assert plan.html.startswith("<!DOCTYPE html>")
    assert not page.open
    assert not page.tags & {"script", "link", "img", "iframe"}
    assert not page.attributes & {"src", "href"}
    assert {odd, "Memory over the step", "Collectives", "[3:5, 2:4] on 8 9"} <= set(page.texts)


def test_a_machine_comes_from_a_file(tmp_path, monkeypatch):
    d = product()
    machine = el.auto.Machine(
        flops=1e3, memory=1e9, processors_per_host=4, axes={"x": {"latency": 1}}
    )
    path = tmp_path / "cluster.json"
    path.write_text(machine.to_json())
    assert el.auto.Machine.load(path).to_json() == machine.to_json()
    seconds = el.auto.explain(d.graph, "x:2", "k:x", [d], machine=machine).seconds
    assert el.auto.explain(d.graph, "x:2", "k:x", [d], machine=path).seconds == seconds
    monkeypatch.setenv("EINLOOM_MACHINE", str(path))
    assert el.Runtime(d.graph, "x:2", "k:x").compile([d]).explain().seconds == seconds


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"flop": 1}', 'no field "flop"'),
        ('{"flops": 0}', "must be a number from 1"),
        ('{"link": {"latency": "low"}}', '"latency" is "low"'),
        ('{"axes": {"x": {"speed": 1}}}', 'but no "speed"'),
        ('{"axes": 3}', "must be an object"),
        ('{"processors_per_host": 2.5}', "must be whole"),
        ('{"host_link": {"latency": 1}}', 'needs "processors_per_host"'),
        ("[", "parse error"),
    ],
)
def test_a_bad_machine_file_is_named(tmp_path, text, message):
    path = tmp_path / "machine.json"
    with pytest.raises(OSError, match=r"machine\.json"):
        el.auto.Machine.load(path)
    path.write_text(text)
    with pytest.raises(ValueError, match=rf"machine\.json .*{message}"):
        el.auto.Machine.load(path)


def test_the_command_measures_this_machine(tmp_path):
    path = tmp_path / "machine.json"
    subprocess.run([sys.executable, "-m", "einloom", "measure", "-o", path], check=True)
    measured, defaults = json.loads(path.read_text()), json.loads(el.auto.Machine().to_json())
    assert json.loads(el.auto.Machine.load(path).to_json()) == measured
    assert measured["flops"] != defaults["flops"]
    assert measured["link"] == defaults["link"]


def test_a_profile_has_every_instruction_of_the_first_calls(tmp_path):
    d, path = product(), tmp_path / "trace.json"
    program = el.Runtime(d.graph, profile=path).compile([d])
    for _ in range(105):
        program()
    events = [e for e in json.loads(path.read_text())["traceEvents"] if e["ph"] == "X"]
    last = [e for e in events if e["args"]["call"] == 100]
    assert len(events) == 100 * len(last) == 100 * program.listing().count("\n")
    assert [e["name"] for e in last if e["cat"] == "compute"] == ["c: einsum", "d: loop[tanh]"]
    assert last[0]["dur"] > 0
    assert last[0]["ts"] + last[0]["dur"] <= last[1]["ts"] + 0.1
    with pytest.raises(OSError, match="cannot write the profile"):
        el.Runtime(d.graph, profile=tmp_path / "missing" / "trace.json")


def test_a_lost_profile_fails_no_call_that_has_made_its_updates(tmp_path):
    count, path = el.get_variable(new_mesh(), "count", [], "int32"), tmp_path / "trace.json"
    step = el.Runtime(count.graph, profile=path).compile([count], el.assign_add(count, 1))
    path.unlink()
    assert step() == [0]
    with pytest.raises(OSError, match=r"the profile has ended early: .*trace\.json"):
        step()
    assert step() == [1]


def test_a_profile_has_one_slice_for_loops_that_run_as_one_kernel(tmp_path):
    x, path = el.zeros(el.Mesh(el.Graph(), "mesh"), "rows:1024,cols:1024"), tmp_path / "trace.json"
    weights = el.softmax(el.get_variable(x.mesh, "w", x.shape, initializer=x), "cols")
    assert el.Runtime(x.graph, profile=path).run([weights])[0][0, 0] == 1 / 1024
    events = json.loads(path.read_text())["traceEvents"]
    assert any("loop[max]" in event["name"] for event in events)


ON_RANKS = """
import sys
import numpy as np
import einloom as el

x = el.random_normal(el.Mesh(el.Graph(), "mesh"), "batch:4096,io:16")
loss = el.reduce_mean(el.square(el.layers.dense(x, "hidden:24")))
updates = el.optimize.SgdOptimizer(0.1).minimize(loss)
# Left to itself, rank 1 would split nothing, and would find no room for that.
own = {"machine": el.auto.Machine(link={"latency": 100}), "memory_limit": 1} if el.rank() else {}
runtime = el.Runtime(x.graph, layout="auto", profile=sys.argv[1] + "/trace.json", **own)
step = runtime.compile([loss], updates)
assert runtime.mesh_shape == el.Shape("mesh_0:2")
assert runtime.layout == el.LayoutRules("batch:mesh_0")
np.testing.assert_allclose(step()[0], loss.numpy(), rtol=1e-5)
plan = step.explain()
assert (runtime.allocated_bytes, runtime.bytes_sent) == (plan.peak_bytes, plan.received_bytes)
"""


@needs_mpi
def test_ranks_measure_choose_and_profile_together(tmp_path):
    job = launch(2, [sys.executable, "-c", ON_RANKS, tmp_path])
    assert job.returncode == 0, job.stdout
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {e["pid"] for e in events if "wait for" in e["name"]} == {0, 1}

    job = launch(2, [sys.executable, "-m", "einloom", "measure"])
    assert json.loads(job.stdout)["link"] != json.loads(el.auto.Machine().to_json())["link"]
