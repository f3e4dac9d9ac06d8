"""The speed sweep in bench/ has a case for every public operation, and each case runs."""

import importlib
import inspect
from pathlib import Path

import pytest

import einloom as el

MODULES = [el, el.layers, el.optimize, el.transformer]
UNTIMED = {
    # These compute nothing, or next to nothing.
    *("placeholder", "import_array", "get_variable", "read_variable", "embedding_weights"),
    *("get_or_create_global_step", "adafactor_decay_rate_adam", "adafactor_decay_rate_pow"),
    "autoregressive_inputs",
    # These take as long as the function or graph that they are given.
    *("gradients", "check_gradients", "custom_gradient", "serialize_training_step"),
    *("custom_operation", "slicewise", "cwise"),
}


@pytest.fixture
def sweep(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "bench")
    return importlib.import_module("sweep")


def is_operation(value):
    if inspect.isclass(value):
        bases = (el.transformer.TransformerLayer, el.optimize.Optimizer)
        return issubclass(value, bases) and value not in bases
    return hasattr(value, "__nb_signature__") and "Tensor" in value.__nb_signature__[0][0]


def test_every_public_operation_has_a_case(sweep):
    public = {
        name: value
        for module in MODULES
        for name, value in vars(module).items()
        if not name.startswith("_")
    }
    operations = {name for name, value in public.items() if is_operation(value)}
    assert {"exp", "dense", "MoE1D", "SgdOptimizer"} | UNTIMED <= operations
    timed = [public[name.split()[0]] for name in sweep.CASES]
    assert not {name for name in operations - UNTIMED if public[name] not in timed}


def test_every_case_gives_the_same_on_a_mesh(sweep):
    for name in sweep.CASES:
        for direction in sweep.PASSES:
            row = sweep.Row("tiny", "float32", name, direction, "unsplit")
            whole = sweep.measure("einloom", [row, 0])
            split = sweep.measure("einloom", [row._replace(layout="mesh"), 0])
            if whole is None and direction == "backward":
                continue
            assert "error" not in whole | split, (row, whole | split)
            assert whole["native_seconds"] > 0
            assert sweep.agree(split["sample"], whole["sample"], 1e-5), row
