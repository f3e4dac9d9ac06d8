import os
import random
import resource
import signal
import time

import ml_dtypes
import numpy as np
import pytest
from graph_tools import new_mesh, stored
from safetensors.numpy import load_file, save_file
from trainer import Trainer

import einloom as el

SPLIT = ("rows:2,cols:3", "batch:rows,hidden:cols")


@pytest.fixture
def saved(tmp_path):
    trainer = Trainer(*SPLIT, seed=3)
    trainer.train(2)
    trainer.runtime.save(tmp_path)
    return trainer


def test_resuming_is_bit_identical_and_any_layout_restores(saved, tmp_path):
    expected = saved.train(3)
    same, other = Trainer(*SPLIT), Trainer("all:5", "io:all", split_variables_over=["all"])
    for trainer in (same, other, saved):
        trainer.runtime.restore(tmp_path)
    assert same.train(3) == saved.train(3) == expected
    np.testing.assert_allclose(other.train(3), expected, rtol=1e-10)


def test_variables_that_were_never_used_or_are_empty(tmp_path):
    mesh = new_mesh()
    xs = [el.get_variable(mesh, "w", "i:2"), stored(mesh, np.zeros((0, 2)), "j:0,i:2")]
    xs += [stored(mesh, 1 + 2j, [])]
    el.Runtime(mesh.graph, "x:3", "i:x").save(tmp_path)
    runtime = el.Runtime(mesh.graph, seed=1)
    runtime.restore(tmp_path)
    np.testing.assert_equal(runtime.run(xs), [x.numpy() for x in xs])


@pytest.mark.parametrize("fault", ["truncated", "altered", "missing", "another model"])
def test_a_bad_checkpoint_is_named_and_changes_nothing(saved, tmp_path, fault):
    (part,) = tmp_path.glob("*.safetensors")
    if fault == "missing":
        part.unlink()
    elif fault == "another model":
        Trainer(width=8).runtime.save(tmp_path)
    else:
        part.write_bytes(part.read_bytes()[:-4] + (b"oops" if fault == "altered" else b""))
    trainer, twin = Trainer(*SPLIT), Trainer(*SPLIT)
    assert trainer.train(1) == twin.train(1)
    with pytest.raises((OSError, ValueError), match=str(tmp_path)):
        trainer.runtime.restore(tmp_path)
    assert trainer.train(2) == twin.train(2)


def test_a_full_disk_keeps_the_last_checkpoint(saved, tmp_path):
    files, expected = sorted(tmp_path.iterdir()), saved.train(2)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))
    try:
        with pytest.raises(OSError, match=str(tmp_path)):
            saved.runtime.save(tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    saved.runtime.restore(tmp_path)
    assert (sorted(tmp_path.iterdir()), saved.train(2)) == (files, expected)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_hundred_kills_during_saves(tmp_path):
    mesh = new_mesh()
    counters = [el.get_variable(mesh, name, "i:5000", "int64") for name in "ab"]
    runtime = el.Runtime(mesh.graph, "x:3", "i:x", device="cpu")  # A GPU is lost in a fork.
    count = runtime.compile([], [el.assign_add(counter, 1) for counter in counters])
    begin = time.perf_counter()
    runtime.save(tmp_path)
    one_save = time.perf_counter() - begin
    for seed in range(100):
        ready, tell = os.pipe()
        if (child := os.fork()) == 0:
            try:
                while True:
                    count()
                    os.write(tell, b".")
                    runtime.save(tmp_path)
            finally:
                os._exit(1)
        os.close(tell)
        os.read(ready, 1)
        time.sleep(random.Random(seed).uniform(0, min(2 * one_save, 0.02)))
        os.kill(child, signal.SIGKILL)
        assert os.waitpid(child, 0)[1] == signal.SIGKILL
        os.close(ready)
        runtime.restore(tmp_path)
        assert len(np.unique(runtime.run(counters))) == 1


def test_a_model_exports_to_one_file_and_loads_from_one(saved, tmp_path):
    path = tmp_path / "model.safetensors"
    saved.runtime.export_safetensors(path, metadata={"format": "pt"})
    arrays = load_file(path)
    names = [variable.name for variable in saved.variables]
    np.testing.assert_equal(arrays, dict(zip(names, saved.weights(), strict=True)))

    save_file(
        {name: np.float16(array) for name, array in arrays.items()} | {"extra": np.eye(2)}, path
    )
    trainer = Trainer("all:3", "hidden:all")
    trainer.runtime.restore(path)
    np.testing.assert_equal(trainer.weights(), [np.float64(np.float16(arrays[n])) for n in names])


@pytest.mark.parametrize("optimizer", ["AdamWOptimizer", "AdafactorOptimizer"])
def test_an_export_leaves_out_only_the_optimizers_state(tmp_path, optimizer):
    mesh = new_mesh()
    w = el.get_variable(mesh, "w", "i:130,j:130")
    mask = el.get_variable(mesh, "w/mask", "i:130", trainable=False)
    getattr(el.optimize, optimizer)(learning_rate=0.1).minimize(el.reduce_sum(w * mask))
    el.Runtime(mesh.graph).export_safetensors(tmp_path / "model")
    assert sorted(load_file(tmp_path / "model")) == ["w", "w/mask"]


def test_some_variables_under_other_names(tmp_path):
    mesh = new_mesh()
    w, other = stored(mesh, np.float32([1, 2]), "i:2"), stored(mesh, [5], "j:1")
    runtime = el.Runtime(mesh.graph, "x:2", "i:x")
    path = tmp_path / "theirs.safetensors"
    el.save_safetensors(path, {"layer.weight": np.array([3, 4], ml_dtypes.bfloat16)})
    with pytest.raises(ValueError, match=f'theirs.safetensors has no tensor "{w.name}"'):
        runtime.restore(path)
    with pytest.raises(ValueError, match=r"as bfloat16 \(2,\), not as int64"):
        runtime.restore(path, {"layer.weight": other})
    with pytest.raises(TypeError, match="list of variables"):
        runtime.restore(path, "layer.weight")
    runtime.restore(path, {"layer.weight": w})
    runtime.export_safetensors(path, [w])
    np.testing.assert_equal(load_file(path), {w.name: [3, 4]})
