"""Runs the optimizer cases of the reference files."""

import einloom as el


def run(case: dict, tensors: dict, runtime_options: dict) -> dict:
    """The variables after each step and the last state, by their keys in the file."""
    graph = el.Graph()
    mesh = el.Mesh(graph, "mesh")
    shapes, context = case["shapes"], case["context"]
    el.get_variable(mesh, "global_step", [], "int64", initializer=context["first_step"])
    # An optimizer takes up the state that exists already.
    stored = {
        key.removeprefix("variable/"): el.get_variable(
            mesh, key.removeprefix("variable/"), shapes[key], initializer=array
        )
        for key, array in tensors.items()
        if key.startswith("variable/")
    }
    names = [name for name in stored if f"input/step1/{name}" in tensors]
    variables = [stored[name] for name in names]
    grads = [el.placeholder(mesh, name, stored[name].shape) for name in names]
    optimizer = getattr(el.optimize, case["function"].removeprefix("optimize."))
    updates = optimizer(**case["arguments"]).apply_grads(grads, variables)

    runtime = el.Runtime(graph, **runtime_options)
    results = {}
    for step in range(1, context["num_steps"] + 1):
        runtime.run([], updates, **{name: tensors[f"input/step{step}/{name}"] for name in names})
        for name, value in zip(names, runtime.run(variables), strict=True):
            results[f"output/step{step}/{name}"] = value
    state = [v for v in graph.all_variables if v.name not in (*names, "global_step")]
    for variable, value in zip(state, runtime.run(state), strict=True):
        results[f"state/{variable.name}"] = value
    return results
