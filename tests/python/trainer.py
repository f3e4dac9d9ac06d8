"""A small training run that has optimizer state and draws random numbers."""

from graph_tools import new_mesh

import einloom as el


class Trainer:
    def __init__(self, mesh_shape=None, layout=None, width=7, **options):
        mesh = new_mesh()
        x = el.random_normal(mesh, [("batch", 5), ("io", width)], dtype="float64")
        hidden = el.layers.dense(x, ("hidden", width + 1), activation=el.tanh, name="first")
        y = el.layers.dense(hidden, ("io", width), name="second")
        loss = el.reduce_mean(el.square(y - x))
        self.variables = mesh.graph.trainable_variables
        updates = el.optimize.AdamWOptimizer(0.01).minimize(loss)
        self.runtime = el.Runtime(mesh.graph, mesh_shape, layout, **options)
        self.step = self.runtime.compile([loss], updates)

    def train(self, steps):
        return [float(self.step()[0]) for _ in range(steps)]

    def weights(self):
        return self.runtime.run(self.variables)
