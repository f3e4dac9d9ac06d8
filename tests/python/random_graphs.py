"""Seeded random graphs. Each function in STEPS makes a new tensor from a given one."""

import numpy as np
from control_cases import CONTROL_STEPS
from graph_tools import new_mesh, stored
from signal_cases import SIGNAL_STEPS

import einloom as el

NAMES = list("abcde")
STEPS = CONTROL_STEPS + SIGNAL_STEPS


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
        fitting = [t for t in self.tensors if all(sizes.get(n) == size for n, size in t.shape)]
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


@step
def other_noise(g, x):
    draw = g.pick([el.random_uniform, el.truncated_normal])
    return x * draw(g.mesh, g.some(x.shape.dims), dtype=x.dtype)


@step
def drop(g, x):
    return el.dropout(x, True, rate=0.25, noise_shape=g.pick([None, g.some(x.shape.dims)]))


@step
def sample(g, x):
    dim = g.pick(x.shape)
    return el.gather(x, el.sample_with_temperature(el.sin(x), dim, 0.7), dim)


@step
def smooth_functions(g, x):
    bounded = 0.6 * el.sin(x)
    near_zero = [el.exp, el.expm1, el.log1p, el.cos, el.tan, el.erf, el.erfinv, el.sigmoid]
    near_zero += [el.square, el.gelu, el.elu, el.squared_relu]
    positive = [el.sqrt, el.rsqrt, el.log, el.reciprocal]
    ratios = [el.divide, el.pow, el.atan2]
    return g.pick(ratios)(g.pick(positive)(bounded + 2), 2 + el.sin(g.pick(near_zero)(bounded)))


@step
def broken_functions(g, x):
    # These get fresh numbers: rounding could put a computed one on either side of a break.
    u, v = 3 * g.variable(g.some(x.shape.dims)), g.variable(g.some(x.shape.dims))
    one = g.pick([el.abs, el.sign, el.floor, el.ceil, el.round, el.relu, el.leaky_relu, el.selu])
    two = g.pick([el.maximum, el.minimum, el.mod, el.floordiv])
    return x * el.sin(one(u) + two(u, el.abs(v) + 1))


@step
def logic(g, x):
    u, v = g.variable(g.some(x.shape.dims)), g.variable(g.some(x.shape.dims))
    compare = g.pick([el.less, el.less_equal, el.greater, el.greater_equal, el.equal, el.not_equal])
    test = g.pick([el.is_nan, el.is_finite, el.logical_not])(el.sqrt(el.minimum(u, 0)))
    mask = g.pick([el.logical_and, el.logical_or])(compare(u, v), test)
    mask = g.pick([el.reduce_all, el.reduce_any])(mask, output_shape=g.some(mask.shape.dims))
    return x * (el.to_float(mask) - 0.5 * el.to_float(el.to_bfloat16(el.to_int32(3 * v))))


@step
def complex_numbers(g, x):
    z = el.complex(el.sin(x), el.sin(g.partner(x)))
    dim = g.pick(x.shape)
    z = g.pick(
        [
            lambda: el.exp(z) * el.conj(z + 1j),
            lambda: el.sqrt(z + 2) / el.log(z + 4),
            lambda: el.cumsum(el.shift(z, 1, dim, True), dim),
            lambda: el.gather(z, g.integers(dim.size, [dim]), dim),
            lambda: 0.2 * el.einsum([z, el.cast(x, "complex128")], g.some(z.shape.dims)),
        ]
    )()
    return g.pick([el.real, el.imag, lambda z: el.abs(el.exp(1j * el.real(z)) + 2)])(z)


@step
def constants(g, x):
    dim = g.pick(x.shape)
    made = g.pick(
        [
            lambda: el.range(g.mesh, dim) + el.zeros(g.mesh, [dim]) + el.ones_like(x),
            lambda: el.reduce_sum(el.indices(g.mesh, x.shape), reduced_dim="ndim"),
            lambda: el.constant(g.mesh, 2, [dim]) - el.ones(g.mesh, [dim]) + el.zeros_like(x),
            lambda: el.import_array(g.mesh, g.random.normal(size=dim.size), [dim]),
        ]
    )()
    return x * el.cos(el.cast(made, x.dtype))


@step
def multiply_matrices(g, x):
    return 0.3 * el.matmul(x, g.partner(x))


@step
def regroup(g, x):
    name, dims = g.new_name(x), x.shape.dims
    choices = [
        lambda: el.replace_dimensions(x, dims[:2], el.combined_dimension(dims[:2])),
        lambda: el.reshape(el.anonymize(x), x.shape),
        lambda: el.rename_dimension(x, g.pick(dims), name) if name else x,
        lambda: el.broadcast(x, [(name, 3), *dims]) if name else x,
    ]
    return g.pick(choices)()


@step
def split(g, x):
    dim = g.pick(x.shape)
    cuts = np.sort(g.random.integers(0, dim.size + 1, 2))
    parts = el.split(x, dim, np.diff([0, *cuts, dim.size]).tolist())
    return el.concat([parts[2], el.sin(parts[0]), parts[1]], dim)


@step
def restack(g, x):
    dim = g.pick(x.shape)
    if dim.size > 12:
        return el.reduce_first(x, dim)
    entries = g.some(el.unstack(x, dim), 1)
    return el.stack(entries, g.new_name(entries[0]), g.pick([0, -1]))


@step
def shift(g, x):
    dim, wrap = g.pick(x.shape), g.pick([True, False])
    if g.pick([True, False]):
        return el.shift(x, g.pick(range(-8, 9)), dim, wrap)
    return el.dynamic_shift(x, g.integers(4, g.some((x.shape - dim).dims)), dim, wrap)


@step
def halo(g, x):
    exchange = g.pick([el.halo_exchange, el.left_halo_exchange])
    dims = g.some(x.shape.dims, 2, 2)
    return exchange(x, *dims, g.pick([1, 2, 5]), g.pick([True, False])) if len(dims) == 2 else x


@step
def cumulate(g, x):
    dim = g.pick(x.shape)
    return el.cumsum(x, dim, g.pick([True, False]), g.pick([True, False])) / dim.size


@step
def rank(g, x):
    dim = g.pick(x.shape)
    y, n = x + g.variable(x.shape), g.pick(range(dim.size))
    values, positions = el.top_k(y, dim, (g.new_name(x) or dim.name, n + 1))
    nth = g.pick([el.nth_largest_element, el.nth_smallest_element])(y, n, dim)
    return g.pick([values + positions / values.dtype.type(8), nth, el.top_1(y, dim)[0]])


@step
def pool(g, x):
    dim = g.pick(x.shape)
    size = g.pick([n for n in range(1, dim.size + 1) if dim.size % n == 0])
    return g.pick([el.pool_tensor_1d, el.stride_tensor_1d])(x, dim, pool_size=size)
