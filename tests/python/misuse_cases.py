"""Arguments for misuse_sweep.py, as expressions that are evaluated in each case's `World`."""

import itertools

import numpy as np
from graph_tools import new_mesh

import einloom as el

NUMBERS = ["0", "-1", "2**31 - 1", "2**31", "2**40", "2**62", "2**63 - 1", "-2**63", "2**64"]
FLOATS = ["nan", "inf", "-inf", "1e300", "0.5"]
SHAPES = ["[]", "'d:0'", "'new:0'", "'new:-1'", "'d,d'", "'length:5'", "'new:2147483648'"]
SHAPES += ["'new:4611686018427387904'", "'d:9223372036854775807'", "wide", "forever('d:3')"]
TENSORS = ["scalar", "ids", "foreign", "escaped", "t('batch:0,length:4,d:3')", "t('length:0,d:3')"]
TENSORS += ["t('batch:2,length:4,d:0')", "t(X, 'bool')", "t(X, 'complex64')", "t(X, 'uint8')"]
TENSORS += ["t('batch:0,length:4', 'int32')", "t('batch:2,length:0', 'int32')", "t(wide)"]
TENSORS += ["t('batch:4611686018427387904,length:4,d:3')", "t('batch:2,length:1099511627776,d:3')"]
FUNCTIONS = [f"lambda *_: {result}" for result in ("None", "[]", "foreign", "1 / 0", "[x, x, x]")]
FUNCTIONS += ["lambda *_: (None, None)", "lambda *_: {}", "endless_function"]
ARRAYS = ["np.ones((0, 3))", "np.array('text')", "np.array([None])", "[[1], [2, 3]]"]
ARRAYS += ["np.broadcast_to(np.int8(1), (2**31, 2**31))", "np.ones((1,) * 64)"]
ANYTHING = ["None", "object()", "''", "'\\0'", "'\\ud800'", "'é' * 1000", "()", "{}", "x", "-1"]


def lists_of(values):
    return [f"[{value}] * {count}" for value in values for count in (1, 2)]


# Each word in a parameter's annotation brings its wrong values.
WRONG_BY_TYPE = {
    "int": NUMBERS,
    "float": FLOATS + NUMBERS[:2],
    "Sequence[int": [*lists_of(NUMBERS), "[1] * 100"],
    "tuple[int, int]": [f"{o}({n}, {n}){c}" for n in NUMBERS for o, c in (("", ""), "[]")],
    "Sequence[Sequence[": [f"[[[{n}], [{n}]], [[], []]]" for n in NUMBERS] + ["[[-1]]", "[[]]"],
    "tuple[str, int]": SHAPES,
    "Tensor": TENSORS,
    "Sequence[Tensor": [f"[{x}]" for x in TENSORS] + ["[x, foreign]", "[None]", "[x] * 100"],
    "Mesh": ["foreign.mesh", "[foreign.mesh]"],
    "Graph": ["foreign.graph"],
    "Runtime": ["el.Runtime(foreign.graph)"],
    "Callable": FUNCTIONS,
    "ArrayLike": ARRAYS,
    "DTypeLike": ["'bool'", "'uint8'", "'int64'", "'complex128'", "'bfloat16'", "'U3'"],
}
UNTYPED = NUMBERS[:5] + SHAPES[:4] + TENSORS[:4] + ARRAYS + ["[foreign]", "[x]"]

# The candidates for a right value: by name, even for optional parameters, and else by type.
RIGHT_BY_NAME = {
    "d_model hidden_size key_value_size key_size value_size vocab_divisor group_size": ["4"],
    "input_vocab_size output_vocab_size max_length": ["6"],
    "max_decode_length": ["4"],
    "num_heads num_experts radius": ["2"],
    "num_layers n_blocks n_submodules": ["1"],
    "block_param_size block_repeat_size": ["[1]"],
    "heads_dims key_heads_dims softmax_heads_dims value_heads_dims": ["'heads:2'"],
    "keep_prob": ["0.5"],
    "output_size": ["4"],
    "min_relative_pos": ["-1"],
    "var variable": ["w"],
    "variables": ["[w]"],
    "grads": ["[w]"],
    "grad": ["w"],
    "loss": ["el.reduce_sum(w)"],
    "partial_sequences": ["ids"],
    "k v": ["t('batch:2,memory_length:4,d:3')"],
    "filter": ["t('tap:2,d:3,out:3')", "t('tap:2,out:3,d:3')"],
    "layers": ["[el.transformer.DenseReluDense(4)]"],
    "encoder": ["model(autoregressive=False, name='encoder')"],
    "decoder": ["model(output_vocab_size=6)"],
    "mesh_shape": ["'rows:2,cols:2'"],
    "layout pairs": ["'batch:rows'"],
    "operands": ["('ij,jk', np.ones((2, 3)), np.ones((3, 3)))"],
    "equation": ["'ij'"],
    "shapes": ["([2, 3],)"],
    "dimension_numbers": ["[[[0], [0]], [[], []]]"],
    "arrays": ["{'a': [1]}"],
    "features": ["{'x': x}"],
    "model_fn": ["lambda parts: {'loss': el.reduce_sum(parts['x'] * w)}"],
    "cond_fn": ["lambda y: el.reduce_sum(y) > 1e9"],
    "body_fn": ["lambda y: [y]", "lambda carry, y: (carry, y)"],
    "initial": ["x"],
    "outputs": ["[x * w]", "[(X, 'float32')]"],
    "paddings": ["(1, 2)"],
    "texts": ["['some text' * 20]"],
    "held_out": ["0.2"],
    "path directory": ["'file'", "'folder'"],
}
RIGHT_BY_TYPE = {
    "Sequence[Tensor": ["[x]", "[w]"],
    "Tensor": ["x", "ids", "t(X, 'bool')", "t('', 'int32')", "scalar", "image", "volume", "state"],
    "Shape |": [
        "'d:3'",
        "X",
        "'new:24'",
        "'new:3'",
        "'kx:2,ky:4,kz:3'",
        "'d,batch,length'",
        "'batch:2'",
    ],
    "tuple[str, int]": ["'length:4'", "'new:2'", "'d:3'", "'batch:2'", "'rows:2'"],
    "LayoutRules": ["'batch:rows'"],
    "Sequence[int": ["[2]", "[0]", "[0, 1]"],
    "ArrayLike": ["np.ones((3, 3))", "np.ones(3)", "1"],
    "DTypeLike": ["'float32'"],
    "Callable": ["lambda *values: values[-1]"],
    "Mesh": ["mesh"],
    "Graph": ["mesh.graph"],
    "Runtime": ["el.Runtime(mesh.graph)"],
    "Context": ["instance('Context')"],
    "LayerStack": ["instance('LayerStack')"],
    "Unitransformer": ["model()"],
    "ModelConfig": ["instance('ModelConfig')"],
    "TrainingConfig": ["instance('TrainingConfig')"],
    "bool": ["True"],
    "int": ["2", "1"],
    "float": ["0.5"],
    "str": ["'d'", "'new'"],
    "": ["x", "0"],
}

# How to get a `self`, and how to put a result of each class to use. `it` is the result.
INSTANCES = {
    "Shape": "el.Shape(X)",
    "LayoutRules": "el.LayoutRules('batch:rows')",
    "Graph": "mesh.graph",
    "Tensor": "x",
    "Runtime": "(w, el.Runtime(mesh.graph, 'rows:2', 'd:rows'))[1]",
    "CompiledProgram": "el.Runtime(mesh.graph).compile([x])",
    "EinsumPath": "el.einsum_path('i', [1])[1]",
    "Optimizer": "el.optimize.AdamWOptimizer(0.1)",
    "Context": "el.transformer.Context(None, mesh, 'batch:2', 'length:4')",
    "TransformerLayer": "el.transformer.SelfAttention(2, 0, 4)",
    "LayerStack": "el.transformer.LayerStack([instance('TransformerLayer')])",
    "Unitransformer": "model(output_vocab_size=6)",
    "Bitransformer": "el.transformer.Bitransformer(model(autoregressive=False, name='encoder'), "
    "instance('Unitransformer'))",
    "ModelConfig": "config(el.models.ModelConfig(), length=4, d_model=4, num_layers=1, "
    "num_heads=1, key_value_size=4, d_ff=4)",
    "TrainingConfig": "config(el.models.TrainingConfig(), batch_size=2)",
    "TextData": "el.models.TextData(['some text' * 20], 0.2, 2, 4)",
    "ByteModel": "el.models.ByteModel(mesh, instance('ModelConfig'))",
}
USES = {
    "Initializer": "el.get_variable(mesh, 'new', X, initializer=it)",
    "VariableDType": "el.get_variable(mesh, 'new', X, it)",
    "MeshOptions": "el.Runtime(mesh.graph, meshes={'mesh': it})",
    "Runtime": "it.run([x * 2])",
    "CompiledProgram": "it(), it.explain()",
    "Update": "it.value",
    "Optimizer": "it.minimize(el.reduce_sum(w))",
    "Context": "instance('TransformerLayer').call(it, state)",
    "TransformerLayer": "it.call(config(instance('Context'), encoder_output=memory), state)",
    "LayerStack": "it.call(config(instance('Context'), autoregressive=False), state)",
    "Unitransformer": "it.call_simple(ids, ids, True)",
    "Bitransformer": "it.call_simple(ids, ids, True)",
    "ModelConfig": "el.models.ByteModel(mesh, it).training_step(instance('TrainingConfig'))",
    "TrainingConfig": "instance('ByteModel').training_step(it)",
    "Sampling": "instance('ByteModel').generate(el.Runtime(mesh.graph), 'a', 2, it)",
    "TextData": "it.training_batch(0, 0), it.held_out_batches(100)",
}
TERMS = {
    "x": "t(X)",
    "scalar": "t('')",
    "ids": "t('batch:2,length:4', 'int32')",
    "image": "t('batch:2,y:4,x:4,d:3')",
    "volume": "t('batch:2,z:4,y:4,x:4,d:3')",
    "state": "t('batch:2,length:4,d_model:4')",
    "memory": "t('batch:2,memory_length:4,d_model:4')",
    "w": "el.get_variable(mesh, 'w', 'd:3')",
    "foreign": "el.ones(new_mesh(), X)",
}


def endless_function(*_):
    return lambda *_: endless_function()


def config(settings, **values):
    for name, value in values.items():
        setattr(settings, name, value)
    return settings


class World(dict):
    """The names that the expressions use, on a new graph. Each is made when it is first needed."""

    def __init__(self):
        super().__init__(el=el, np=np, nan=np.nan, inf=np.inf, X="batch:2,length:4,d:3")
        self.update(mesh=new_mesh(), new_mesh=new_mesh, config=config, forever=itertools.repeat)
        self.update(endless_function=endless_function, wide=[(f"n{i}", 1) for i in range(64)])
        self.update(t=self.tensor, model=self.model, instance=lambda name: self(INSTANCES[name]))

    def __call__(self, expression):
        return eval(expression, self)

    def __missing__(self, name):
        self[name] = self.escaped() if name == "escaped" else self(TERMS[name])
        return self[name]

    def tensor(self, shape, dtype="float32"):
        return el.cast(el.random_uniform(self["mesh"], shape, 0, 3), dtype)

    def model(self, **options):
        stack = self(INSTANCES["LayerStack"])
        return el.transformer.Unitransformer(stack, 4, 6, max_length=4, vocab_divisor=2, **options)

    def escaped(self):
        """A tensor that has a value only inside a loop."""
        inside = []
        el.scan(lambda y, _: (inside.append(y) or y, None), self["x"], None, "step:2")
        return inside[0]
