import os

import numpy as np
import pytest
from graph_tools import compile_at_random
from random_graphs import NAMES, RandomGraph

import einloom as el

GRAPH_COUNT = int(os.environ.get("EINLOOM_TEST_GRAPHS", "200"))


def two_steps(runtime, program, graph):
    return [*program(), *program(), *runtime.run(graph.variables)]


@pytest.mark.parametrize("seed", range(GRAPH_COUNT))
def test_a_layout_never_changes_a_result(seed):
    graph = RandomGraph(seed)
    reference = el.Runtime(graph.mesh.graph, device="reference")
    expected = two_steps(reference, reference.compile(graph.outputs, graph.updates), graph)

    unsplit = el.Runtime(graph.mesh.graph)
    runs = [(unsplit, unsplit.compile(graph.outputs, graph.updates))]
    outputs = graph.outputs
    runs += [compile_at_random(graph.random, outputs, NAMES, graph.updates) for _ in range(3)]
    for runtime, program in runs:
        where = f"{runtime.mesh_shape} {runtime.layout}"
        for actual, wanted in zip(two_steps(runtime, program, graph), expected, strict=True):
            np.testing.assert_allclose(actual, wanted, 1e-9, 1e-10, err_msg=where, strict=True)
