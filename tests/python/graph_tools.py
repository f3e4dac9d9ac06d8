"""What the tests of graphs share."""

import numpy as np

import einloom as el

MESH_SHAPES = ["x:2", "x:3", "x:7", "x:2,y:2", "x:3,y:2", "x:2,y:1,z:3", "x:2,y:2,z:2"]


def new_mesh():
    return el.Mesh(el.Graph(), "mesh")


def stored(mesh, array, shape):
    """A variable with these elements: unlike a constant, it is stored split."""
    array = np.asarray(array)
    return el.get_variable(mesh, mesh.graph.unique_name("x"), shape, array.dtype, initializer=array)


def compile_at_random(random, outputs, names, updates=(), **options):
    """A runtime with a random mesh and legal layout of the dimensions `names`, and its program."""
    mesh_shape = el.Shape(MESH_SHAPES[random.integers(len(MESH_SHAPES))])
    rules = [(n, m) for n in names for m in mesh_shape.dimension_names if random.random() < 0.6]
    while True:
        runtime = el.Runtime(outputs[0].graph, mesh_shape, rules, **options)
        try:
            return runtime, runtime.compile(outputs, updates)
        except ValueError as error:
            if "are both split" not in str(error):
                raise
            quoted = str(error).split('"')
            rules.remove((quoted[random.choice([1, 3])], quoted[5]))
