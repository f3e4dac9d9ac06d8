"""What the tests that need a GPU share."""

import pytest
from graph_tools import new_mesh

import einloom as el


def why_no_gpu():
    try:
        el.Runtime(new_mesh().graph, device="cuda")
    except ValueError as error:
        return str(error)
    return None


needs_gpu = pytest.mark.skipif(why_no_gpu() is not None, reason="there is no GPU")
