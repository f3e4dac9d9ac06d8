"""Values and gradients that Mesh TensorFlow computed, unsplit and under two layouts.

A file holds input/, variable/, output/, state/, cotangent/ and grad/ tensors. Its metadata "case"
names the function, its arguments and every tensor's dimensions. The gradients are those of the sum
of output * cotangent.
"""

import json

import numpy as np
import pytest
import reference_optimizers
from graph_tools import new_mesh
from reference_cases import BUILDERS

import einloom as el

OPTIMIZERS = {"optimize.AdafactorOptimizer", "optimize.AdamWeightDecayOptimizer"}
MODEL_DIMS = ["heads", "d_ff", "vocab", "experts", "d_out", "channels", "n"]
LAYOUTS = {
    "unsplit": {},
    "batch_and_model": {
        "mesh_shape": "x:2,y:2",
        "layout": [("batch", "x")] + [(name, "y") for name in MODEL_DIMS],
    },
    "uneven": {
        "mesh_shape": "x:5,y:3",
        "layout": "length:x,height:x,a:x,n:x,d_model:y,d_in:y,channels:y,c:y",
    },
}


def pytest_generate_tests(metafunc):
    if "path" in metafunc.fixturenames:
        folder = metafunc.config.getoption("reference_dir")
        paths = sorted(folder.glob("*.safetensors"))
        assert paths, f"{folder} has no .safetensors files"
        metafunc.parametrize("path", paths, ids=lambda path: path.stem)


def read_case(path):
    data = path.read_bytes()
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    return json.loads(header["__metadata__"]["case"])


def under(prefix, mapping):
    return {key.removeprefix(prefix): mapping[key] for key in mapping if key.startswith(prefix)}


def legal(shape):
    """Mesh TensorFlow may give both sides of a kernel one name; `dense` marks the first."""
    dims = shape.split(",")
    names = [dim.split(":")[0] for dim in dims]
    return ",".join("_" * (names[i] in names[i + 1 :]) + dim for i, dim in enumerate(dims))


def run(case, tensors, runtime_options):
    assert case["function"] in BUILDERS, f"unknown function {case['function']}"
    mesh, shapes = new_mesh(), {key: legal(shape) for key, shape in case["shapes"].items()}
    feeds = under("input/", tensors)
    inputs = {
        name: el.placeholder(mesh, name, shapes[f"input/{name}"], array.dtype)
        for name, array in feeds.items()
    }
    # A layer takes up the variables that exist already.
    variables = {
        name: el.get_variable(mesh, name, shapes[f"variable/{name}"], initializer=array)
        for name, array in under("variable/", tensors).items()
    }
    results = BUILDERS[case["function"]](case, inputs)
    assert {variable.name for variable in mesh.graph.all_variables} == set(variables)

    cotangents = under("cotangent/", tensors)
    sources = {
        f"grad/input/{name}": x for name, x in inputs.items() if feeds[name].dtype.kind == "f"
    }
    sources |= {f"grad/variable/{name}": variable for name, variable in variables.items()}
    if cotangents:
        slopes = el.gradients(
            [results[f"output/{name}"] for name in cotangents],
            list(sources.values()),
            [el.import_array(mesh, a, shapes[f"output/{name}"]) for name, a in cotangents.items()],
        )
        for (key, x), slope in zip(sources.items(), slopes, strict=True):
            results[key] = el.zeros_like(x) if slope is None else slope
    for key, tensor in results.items():
        assert tensor.shape == el.Shape(shapes[key]), key
    values = el.Runtime(mesh.graph, **runtime_options).run(list(results.values()), **feeds)
    return dict(zip(results, values, strict=True))


def check(path, runtime_options):
    case, tensors = read_case(path), el.load_safetensors(path)
    runner = reference_optimizers.run if case["function"] in OPTIMIZERS else run
    actual = runner(case, tensors, runtime_options)
    wanted = {key for key in tensors if key.startswith(("output/", "grad/", "state/"))}
    assert set(actual) == wanted
    for key in sorted(wanted):
        expected = tensors[key]
        tolerance = 1e-4 * np.abs(expected).max() if expected.dtype.kind == "f" else 0
        np.testing.assert_allclose(
            actual[key], expected, rtol=0, atol=tolerance, err_msg=key, strict=True
        )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_reference(path, layout):
    if path.with_stem(f"{path.stem}_isolated").exists():
        pytest.skip("Mesh TensorFlow leaks here; the isolated sibling has the right values")
    check(path, LAYOUTS[layout])


def test_an_unknown_case_fails(tmp_path):
    case = {"name": "new", "function": "layers.new", "arguments": {}, "shapes": {}}
    el.save_safetensors(tmp_path / "new.safetensors", {}, {"case": json.dumps(case)})
    with pytest.raises(AssertionError, match="unknown function"):
        check(tmp_path / "new.safetensors", {})
