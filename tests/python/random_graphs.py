"""Seeded random graphs. Each function in STEPS makes a new tensor from a given one."""

import numpy as np
from control_cases import CONTROL_STEPS
from graph_tools import new_mesh, stored

import einloom as el

NAMES = list("abcde")
STEPS = list(CONTROL_STEPS)


def step(function):
    STEPS.append(function)
    return function


class RandomGraph:
    def __init__(self, seed, length=12):
        self.random = np.random.default_rng(seed)
        self.mesh = new_mesh()
        self.sizes = {name: self.pick([1, 2, 3, 4, 5, 6, 7]) for name in NAMES}
        self.variables = []
        self.tensors = [self.variable()]
        for _ in range(length):
            x = self.pick(self.tensors[-4:])
            if x.shape.ndims == 0:
                x = x * self.variable()
            y = self.pick(STEPS)(self, x)
            self.tensors.append(y if y.size <= 1000 else x)

        # Every tensor counts, and sines keep the numbers, and so the tolerance, in one range.
        self.loss = el.add_n([el.reduce_mean(el.sin(x)) for x in self.tensors])
        slopes = el.gradients([self.loss], self.variables)
        pairs = [(v, g) for v, g in zip(self.variables, slopes, strict=True) if g is not None]
        self.outputs = [self.loss, self.pick(self.tensors), *(g for _, g in pairs), *self.variables]
        self.updates = [el.assign_sub(v, 0.1 * el.tanh(g)) for v, g in pairs]

    def pick(self, options):
        return options[self.random.integers(len(options))]

    def some(self, options, least=0, most=3):
        count = self.random.integers(min(least, len(options)), min(most, len(options)) + 1)
        return [options[i] for i in self.random.permutation(len(options))[:count]]

    def variable(self, dims=None):
        shape = el.Shape(self.some(list(self.sizes.items()), 1) if dims is None else dims)
        values = self.random.uniform(-1, 1, shape.to_integer_list)
        self.variables.append(stored(self.mesh, values, shape))
        return self.variables[-1]

    def partner(self, x):
        """A tensor whose dimensions agree with those of x."""
        sizes = self.sizes | dict(x.shape.dims)
        fitting = [t for t in self.tensors if all(sizes[n] == size for n, size in t.shape)]
        if fitting and self.random.random() < 0.6:
            return self.pick(fitting)
        return self.variable(self.some(list(sizes.items())))

    def new_name(self, x):
        return self.pick([name for name in NAMES if name not in x.shape] or [None])

    def integers(self, high, dims):
        shape = el.Shape(dims)
        return stored(self.mesh, self.random.integers(-1, high + 1, shape.to_integer_list), shape)


@step
def unary(g, x):
    return g.pick([el.tanh, el.sin, el.negative, el.swish, el.softplus, el.identity])(x)


@step
def binary(g, x):
    return g.pick([el.add, el.sub, el.multiply])(x, g.partner(x))


@step
def select(g, x):
    mask = g.variable(g.some(x.shape.dims)) > 0
    return el.where(mask, x, g.partner(x)) + el.stop_gradient(x)


@step
def contract(g, x):
    y = g.partner(x)
    dims = x.shape + (y.shape - x.shape)
    return 0.3 * el.einsum([x, y], g.some(dims.dims))


@step
def sum_of_contractions(g, x):
    kept = g.some(x.shape.dims)
    # Unbounded squares would grow until a sine of them magnifies rounding errors.
    return el.tanh(0.1 * (el.einsum([x, x], kept) - el.reduce_sum(x, output_shape=kept[::-1])))


@step
def reduce(g, x):
    function = g.pick([el.reduce_sum, el.reduce_mean, el.reduce_max, el.reduce_min])
    # Fresh noise leaves no ties, which rounding could break either way.
    y = function(x + g.variable(x.shape), output_shape=g.some(x.shape.dims))
    return function(y, output_shape=g.some(y.shape.dims)) if g.pick([True, False]) else y


@step
def normalise(g, x):
    return g.pick([el.softmax, el.log_softmax, el.reduce_logsumexp])(x, g.pick(x.shape))


@step
def transpose(g, x):
    return el.transpose(x, g.some(x.shape.dims, 9, 9))


@step
def rename(g, x):
    return el.reshape(x, zip(g.some(NAMES, 9, 9), x.shape.to_integer_list, strict=False))


@step
def reshape(g, x):
    sizes = [x.size]
    for _ in range(g.pick([0, 1, 2])):
        factor = g.pick([n for n in range(1, sizes[0] + 1) if sizes[0] % n == 0])
        sizes[:1] = [sizes[0] // factor, factor]
    return el.reshape(x, zip(g.some(NAMES, 9, 9), sizes, strict=False))


@step
def cut(g, x):
    name, size = g.pick(x.shape)
    begin = g.pick(range(size))
    return el.slice(x, begin, 1 + g.pick(range(size - begin)), name)


@step
def pad(g, x):
    return el.pad(x, [g.pick([0, 1, 4]), g.pick([0, 2])], g.pick(x.shape), value=g.pick([0, 0.5]))


@step
def concat(g, x):
    dim = g.pick(x.shape)
    return el.concat([x, g.variable(x.shape.resize_dimension(dim, g.pick([0, 1, 3]))), -x], dim)


@step
def window(g, x):
    dim, name, dilation = g.pick(x.shape), g.new_name(x), g.pick([1, 1, 2])
    size = 1 + g.pick(range(min(3, (dim.size - 1) // dilation + 1)))
    return el.sliding_window(x, dim, (name, size), g.pick([1, 2, 3]), dilation) if name else x


@step
def gather(g, x):
    dim = g.pick(x.shape)
    return el.gather(
        x, g.integers(dim.size, g.some(list((g.sizes | dict(x.shape.dims)).items()))), dim
    )


@step
def scatter(g, x):
    name = g.new_name(x)
    return el.scatter_add(x, g.integers(4, g.some(x.shape.dims)), (name, 4)) if name else x


@step
def choose_largest(g, x):
    dim = g.pick(x.shape)
    return x * el.one_hot(el.argmax(g.variable(x.shape), dim), dim, dtype=x.dtype)


@step
def add_noise(g, x):
    return x + el.random_normal(g.mesh, x.shape, dtype=x.dtype)
