"""What test_mpi.py runs on every rank: `python mpi_programs.py FOLDER NAME...`."""

import contextlib
import os
import resource
import signal
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from graph_tools import compile_at_random, new_mesh, stored
from trainer import Trainer

import einloom as el

FOLDER = Path(sys.argv[1])
GRAPH_COUNT = int(os.environ.get("EINLOOM_TEST_MPI_GRAPHS", "30"))


def world():
    from mpi4py import MPI

    return MPI.COMM_WORLD


def spread(graph, layout, **options):
    return el.Runtime(graph, f"all:{el.rank_count()}", layout, **options)


def assert_bytes_as_predicted(runtime, program):
    before = runtime.bytes_sent
    program()
    assert world().allreduce(runtime.bytes_sent - before) == program.predicted_bytes


# Results


def random_graphs():
    from test_random_graphs import test_a_layout_never_changes_a_result

    for seed in range(GRAPH_COUNT):
        test_a_layout_never_changes_a_result(1000 * el.rank_count() + seed)


def operations():
    from op_cases import CASES
    from test_operations import draw_inputs, project

    layouts = np.random.default_rng(el.rank_count())
    for case in CASES:
        random, arrays = draw_inputs(case)
        mesh = new_mesh()
        xs = [stored(mesh, array, shape) for array, shape in zip(arrays, case.shapes, strict=True)]
        y = case.build(*xs)
        outputs = [y, *(g for g in el.gradients([project(random, [y])], xs) if g is not None)]
        expected = el.Runtime(mesh.graph, device="reference").run(outputs)
        names = sorted({name for x in [*xs, y] for name in x.shape.dimension_names})
        runtime, program = compile_at_random(layouts, outputs, names)
        where = f"{case.name} {runtime.mesh_shape} {runtime.layout}"
        for actual, wanted in zip(program(), expected, strict=True):
            np.testing.assert_allclose(actual, wanted, 1e-11, 1e-12, err_msg=where, strict=True)
        if runtime.mesh_shape.size <= el.rank_count() and "while" not in mesh.graph.to_string:
            assert_bytes_as_predicted(runtime, program)


def fourier_transforms():
    from test_signals import PENCILS, SLABS, check_fft3d

    count = el.rank_count()
    meshes = [(f"rows:{count}", layout) for layout in (SLABS, "y:rows", "z:rows,kx:rows")]
    if count == 4:
        meshes = [("rows:2,cols:2", layout) for layout in (PENCILS, "z:rows,x:cols")]
    for sizes in [(48, 50, 54), (7, 13, 101)]:
        check_fft3d(sizes, "complex64", 1e-6, meshes)
        check_fft3d(sizes, "complex128", 1e-14, meshes)
    if count == 2:  # Large enough for the planes to be written straight into the messages.
        check_fft3d((66, 129, 128), "complex128", 1e-14, meshes[:1])


def sums_in_every_type():
    mesh = new_mesh()
    ones = stored(mesh, np.ones((600, 5)), "i:600,j:5")
    holed = stored(mesh, [1, 2, np.nan, 3, 4], "i:5")
    outputs = [el.reduce_sum(el.cast(ones, t), output_shape="j") for t in ("bfloat16", "int8")]
    outputs += [el.reduce_max(holed), el.reduce_any(holed > 3), el.reduce_sum(holed * 0 + 1j)]
    runtime = spread(mesh.graph, "i:all")
    program = runtime.compile(outputs)
    half, wrapped, largest, found, _ = program()
    assert (half == 600).all() and (wrapped == 88).all() and np.isnan(largest) and found
    assert_bytes_as_predicted(runtime, program)


def training():
    """Long messages, and many small gradients, under each kind of parallelism."""
    expected = Trainer(width=600).train(3)
    for layout, options in [
        ("batch:all", {}),
        ("hidden:all", {}),
        ("batch:all", {"split_variables_over": ["all"]}),
    ]:
        trainer = Trainer(f"all:{el.rank_count()}", layout, width=600, **options)
        np.testing.assert_allclose(trainer.train(3), expected, rtol=1e-9)
        assert_bytes_as_predicted(trainer.runtime, trainer.step)
        copies = world().allgather([w.tobytes() for w in trainer.weights()])
        assert all(copy == copies[0] for copy in copies)


def gradients_are_bucketed_and_overlap_compute():
    lines = Trainer("all:2", "batch:all", width=600).step.listing().splitlines()
    starts = [i for i, line in enumerate(lines) if line.startswith("start")]
    first_wait = next(i for i, line in enumerate(lines) if line.startswith("wait"))
    assert len(starts) == 3  # One for each large kernel, and one for the loss and both biases.
    assert any(line.startswith("einsum") for line in lines[starts[0] : first_wait])


def local_parts():
    mesh = new_mesh()
    x = el.placeholder(mesh, "x", "batch:7,io:3", "float64")
    y = x - el.reduce_mean(x, reduced_dim="batch")
    values = np.arange(21.0).reshape(7, 3)
    for processors in (el.rank_count(), 2, 5):
        runtime = el.Runtime(mesh.graph, f"all:{processors}", "batch:all")
        own = runtime.local_slices(x)
        assert sum(world().allgather(len(values[own]))) == 7
        program = runtime.compile([y, el.reduce_sum(x)], local=[x, y])
        part, total = program(x=values[own])
        np.testing.assert_array_equal(part, (values - values.mean(0))[own], strict=True)
        assert total == values.sum()
        with pytest.raises(ValueError, match="this rank's part"):
            program(x=values)


def lone_work():
    """Only one rank does any of this, so it would hang if it needed the others."""
    if el.rank() == 1:
        total = el.reduce_sum(stored(new_mesh(), [1, 2, 3], "i:3"))
        alone = el.Runtime(total.graph, "x:2", "i:x", communicator="local")
        assert (
            total.numpy() == el.Runtime(total.graph).run([total])[0] == alone.run([total])[0] == 6
        )


def several_meshes():
    mesh = new_mesh()
    values = np.arange(15.0).reshape(5, 3)
    x = stored(mesh, values, "a:5,b:3")
    y = el.square(el.replace_mesh(2 * x, el.Mesh(mesh.graph, "other"), [None, "c"]))
    meshes = {"other": el.MeshOptions("p:3", "c:p", [4, 1, 2])}
    results = el.Runtime(mesh.graph, "x:2", "a:x", meshes=meshes).run([y, *el.gradients([y], [x])])
    np.testing.assert_array_equal(results, [4 * values**2, 8 * values])


def communicators_of_mpi4py():
    from mpi4py import MPI

    team = world().Split(el.rank() % 2)
    size = 10 + el.rank() % 2
    total = el.reduce_sum(el.range(new_mesh(), ("i", size)))
    assert el.Runtime(total.graph, "x:2", "i:x", communicator=team).run([total]) == [
        sum(range(size))
    ]
    with pytest.raises(ValueError, match="null"):
        el.Runtime(total.graph, communicator=MPI.COMM_NULL)


# Errors that every rank catches


def different_graphs():
    odd = int(el.rank() == 1)
    for size, number, element, seed in np.eye(4, dtype=int) * odd:
        mesh = new_mesh()
        x = el.import_array(mesh, np.full(4 + size, 1.0 + element), [("i", 4 + size)])
        total = el.reduce_sum(x) * (2.0 + number)
        with pytest.raises(ValueError, match="the ranks have diverged"):
            spread(mesh.graph, "i:all", seed=seed).run([total])


def different_settings():
    odd = el.rank() == 1
    mesh = new_mesh()
    x, k, v = (
        stored(mesh, np.ones((4, 4), "float32"), s) for s in ("i:4,j:4", "m:4,j:4", "m:4,v:4")
    )
    for y in [
        el.cumsum(x, "j", exclusive=odd),
        el.cumsum(x, "j", reverse=odd),
        el.fft(x, ["j"], norm="ortho" if odd else None),
        (el.ifft if odd else el.fft)(x, ["j"], norm="ortho"),
        el.layers.attention(x, k, v, "i", "m", "j", scale=2 + odd),
        el.layers.attention(x, k, v, "i", "m", "j", dropout_rate=0.5 if odd else 0.25),
    ]:
        with pytest.raises(ValueError, match="the ranks have diverged"):
            spread(mesh.graph, "i:all").run([y])


def failed_calls_change_nothing():
    def check(x):
        if el.rank() == 1 and x[0] < 0:
            raise KeyError("from the callback")
        return x

    mesh = new_mesh()
    w = stored(mesh, np.ones(6), "i:6")
    x = el.placeholder(mesh, "x", "i:6", "float64")
    limit = el.placeholder(mesh, "limit", [], "int64")
    start = [el.zeros(mesh, [], "int64"), el.cwise(check, [x * el.reduce_sum(w)])]
    _, y = el.while_loop(lambda n, _: n < limit, lambda n, y: (n + 1, y / el.reduce_max(y)), start)
    runtime = spread(mesh.graph, "i:all")
    step = runtime.compile([el.reduce_sum(y)], el.assign_add(w, y))

    with pytest.raises(ValueError, match=r"shape \(5,\)"):
        step(x=np.ones(5 if el.rank() == 1 else 6), limit=1)
    with pytest.raises(KeyError if el.rank() == 1 else RuntimeError, match="from the callback"):
        step(x=-np.ones(6), limit=2**62)
    if el.rank() == 1:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        step(x=np.ones(6), limit=2**62)
    assert step(x=np.ones(6), limit=1) == [6]
    assert runtime.run([w])[0].tolist() == [2] * 6


# Files


def save_and_resume():
    for options in ({}, {"split_variables_over": ["rows"]}):
        first, second = (
            Trainer("rows:2,cols:3", "batch:rows,hidden:cols", seed=seed, **options)
            for seed in (0, 5)
        )
        first.train(2)
        first.runtime.save(FOLDER / "checkpoint")
        first.runtime.export_safetensors(FOLDER / "model.safetensors")
        second.runtime.restore(FOLDER / "checkpoint")
        assert second.train(3) == first.train(3)
    Trainer().runtime.save(FOLDER / "unsplit")


def restore_on_other_ranks():
    unsplit = Trainer()
    unsplit.train(2)
    trainer = Trainer(f"all:{el.rank_count()}", "io:all")
    trainer.runtime.restore(FOLDER / "checkpoint")
    np.testing.assert_allclose(trainer.train(3), unsplit.train(3), rtol=1e-9)


def one_rank_fails_with_files():
    trainer = Trainer(f"all:{el.rank_count()}", "hidden:all")
    folder = FOLDER / "failing"
    trainer.runtime.save(folder)
    saved, files = trainer.weights(), sorted(folder.iterdir())
    trainer.train(1)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    if el.rank() == 1:
        resource.setrlimit(resource.RLIMIT_FSIZE, (200, limits[1]))
    with pytest.raises(OSError, match=str(folder)):
        trainer.runtime.save(folder)
    resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    trainer.runtime.restore(folder)
    np.testing.assert_equal(trainer.weights(), saved)
    assert sorted(folder.iterdir()) == files

    trainer.train(1)
    running = trainer.weights()
    part = min(folder.glob("*.safetensors"), key=lambda path: (path.stat().st_size, path))
    if el.rank() == 0:
        part.write_bytes(part.read_bytes()[:-4] + b"oops")
    with pytest.raises(ValueError, match=part.name):
        trainer.runtime.restore(folder)
    np.testing.assert_equal(trainer.weights(), running)


def one_rank_fails_to_initialize_its_own_copy():
    mesh, failing = new_mesh(), [el.rank() == 1]
    start = el.cwise(lambda x: throw() if failing[0] else x, [el.ones(mesh, "i:3")])
    el.get_variable(mesh, "w", "i:3", initializer=start)
    runtime = el.Runtime(mesh.graph)
    for write in (runtime.save, runtime.export_safetensors):
        with pytest.raises(KeyError if el.rank() == 1 else RuntimeError, match="the cause"):
            write(FOLDER / "copies")
    failing[0] = False
    runtime.save(FOLDER / "copies")
    assert el.load_safetensors(FOLDER / "copies")["w"].tolist() == [1, 1, 1]


def no_rank_holds_a_whole_variable():
    def kibibytes(field):
        return int(Path("/proc/self/status").read_text().split(field + ":")[1].split()[0])

    w = el.get_variable(new_mesh(), "w", "a:4096,b:2048")
    runtime = spread(w.graph, "b:all", device="cpu")
    before = kibibytes("VmRSS")
    runtime.save(FOLDER / "large")
    runtime.export_safetensors(FOLDER / "large.safetensors")
    spread(w.graph, "a:all", device="cpu").restore(FOLDER / "large")
    # Two quarters: the running variable, and the one that is restored.
    assert (kibibytes("VmHWM") - before) * 1024 < 0.75 * 4 * w.size


def save_for_ever():
    counter = el.get_variable(new_mesh(), "counter", "i:100000", "int64")
    runtime = spread(counter.graph, "i:all")
    (FOLDER / f"pid{el.rank()}").write_text(str(os.getpid()))
    while True:
        runtime.save(FOLDER / "checkpoint")
        runtime.run([], el.assign_add(counter, 1))


def report_bytes():
    trainer = Trainer("all:2", "batch:all", width=600)
    np.testing.assert_allclose(trainer.train(4), Trainer(width=600).train(4), rtol=1e-9)
    print("predicted", 4 * trainer.step.predicted_bytes)


# Ways to end a job. Rank 2 does it, and first notes the time.


def end_with(fault, others=lambda step: step()):
    step = Trainer("all:3", "batch:all").step
    step()
    if el.rank() != 2:
        others(step)
        time.sleep(60)
    (FOLDER / "time").write_text(str(time.time()))
    fault()


def throw(*_):
    raise KeyError("the cause")


def exception():
    end_with(throw)


def exception_beside_mpi4py_while_the_others_sleep():
    world()
    end_with(throw, others=id)


def kill():
    end_with(lambda: os.kill(os.getpid(), signal.SIGKILL))


def early_exit():
    end_with(sys.exit)


def exception_in_a_call_that_the_others_never_finish():
    x = stored(new_mesh(), np.ones(3), "i:3")
    y = el.cwise(throw if el.rank() == 2 else lambda _: time.sleep(60), [x])
    runtime = spread(x.graph, "i:all")
    runtime.run([x])
    if el.rank() == 2:
        (FOLDER / "time").write_text(str(time.time()))
    runtime.run([y])


def no_room_for_a_transfer_between_gpus():
    def shrink_memory(x):
        if el.rank() == 1:
            size = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (size + 2**22, resource.RLIM_INFINITY))
        return x

    x = el.cwise(shrink_memory, [stored(new_mesh(), np.ones(2), "i:2")])
    w = el.get_variable(x.mesh, "w", "j:10000000", "float64", initializer=0)
    update = el.assign(w, el.einsum([x, el.ones(x.mesh, "i:2") + w], w.shape))
    with contextlib.suppress(MemoryError):
        spread(x.graph, "i:all", device="cuda:0").run([], update)
    world().barrier()


if __name__ == "__main__":
    for name in sys.argv[2:]:
        globals()[name]()
