"""What the reference files don't cover: isolation, newer layers, types, and users' layers."""

import numpy as np
import pytest
from graph_tools import new_mesh
from transformer_cases import (
    ENCODER_READERS,
    HEADS,
    SELF_LAYERS,
    VOCAB,
    WIDTH,
    encoder_decoder,
    funnel,
    model_of,
    token_feed,
)

import einloom as el
from einloom import transformer as tr

RANDOM = np.random.default_rng(0)
TOKENS = RANDOM.integers(1, VOCAB, (2, 10))
BF16 = el.VariableDType("float32", activation_dtype="bfloat16")


def softmax(x):
    p = np.exp(x - x.max(-1, keepdims=True))
    return p / p.sum(-1, keepdims=True)


def call(layer, x, mode="eval", **marks):
    """A layer's or a stack's output, its variables by name, and its context."""
    mesh = new_mesh()
    names = ["outer_batch", "batch", "length", "d_model"][-x.ndim :]
    dims = list(zip(names, x.shape, strict=True))
    marks = {
        name: el.import_array(mesh, value, dims[:-1]) if isinstance(value, np.ndarray) else value
        for name, value in marks.items()
    }
    context = tr.Context(None, mesh, dims[:-2], dims[-2], mode=mode, **marks)
    y = layer.call(context, el.import_array(mesh, x, dims, "float32"))
    variables = mesh.graph.all_variables
    y, *values = el.Runtime(mesh.graph).run([y, *variables])
    return y, {v.name: value for v, value in zip(variables, values, strict=True)}, context


@pytest.mark.parametrize("autoregressive", [False, True])
@pytest.mark.parametrize("name", SELF_LAYERS)
def test_packed_sequences_are_as_if_alone(name, autoregressive):
    stack = tr.LayerStack([SELF_LAYERS[name]], 2)
    x = RANDOM.normal(size=(1, 12, WIDTH))
    x[:, 9:] = np.nan
    ids = np.array([[1] * 4 + [2] * 5 + [0] * 3])
    position = np.array([[0, 1, 2, 3, 0, 1, 2, 3, 4, 0, 0, 0]])
    y, _, _ = call(stack, x, autoregressive=autoregressive, sequence_id=ids, position=position)
    alone = [call(stack, part, autoregressive=autoregressive)[0] for part in (x[:, :4], x[:, 4:9])]
    np.testing.assert_allclose(y, np.hstack([*alone, np.zeros((1, 3, WIDTH))]), atol=1e-4)


CROWDED = tr.MoE1D(
    3, hidden_size=5, capacity_factor_eval=0.8, min_expert_capacity=1, second_policy_eval="all"
)


@pytest.mark.parametrize("name", [*SELF_LAYERS, "crowded"])
def test_nothing_comes_from_the_future(name):
    mesh, model = new_mesh(), model_of([SELF_LAYERS.get(name, CROWDED)])
    logits, _ = model.call_simple(token_feed(mesh, "inputs", TOKENS[:1]), None, False, "eval")
    program = el.Runtime(mesh.graph).compile([logits])
    (expected,) = program(inputs=TOKENS[:1])
    for cut in range(1, 10):
        (other,) = program(inputs=np.hstack([TOKENS[:1, :cut], TOKENS[1:, cut:]]))
        np.testing.assert_allclose(other[:, :cut], expected[:, :cut], atol=1e-5)
    assert not np.allclose(program(inputs=TOKENS[1:])[0], expected)


@pytest.mark.parametrize(
    ("name", "pooling"),
    [(name, None) for name in ENCODER_READERS]
    + [("EncDecAttention-bias", pooling) for pooling in ("mean", "max", "min")],
)
@pytest.mark.parametrize("has_table", [True, False])
def test_packed_examples_of_an_encoder_decoder_are_as_if_alone(name, pooling, has_table):
    stack = pooling and funnel(pooling)
    model = encoder_decoder(ENCODER_READERS[name], stack, positional_embedding=has_table)

    def logits(**arrays):
        mesh = new_mesh()
        tensors = {key: token_feed(mesh, key, [array]) for key, array in arrays.items()}
        result, _ = model.call_simple(**tensors, compute_loss=False)
        return el.Runtime(mesh.graph).run([result], **{k: [a] for k, a in arrays.items()})[0][0]

    packed = logits(
        inputs=[3, 4, 5, 1, 6, 7, 1, 9],
        encoder_sequence_id=[1, 1, 1, 1, 2, 2, 2, 0],
        encoder_position=[0, 1, 2, 3, 0, 1, 2, 0],
        targets=[8, 1, 2, 3, 1, 9],
        decoder_sequence_id=[1, 1, 2, 2, 2, 0],
        decoder_position=[0, 1, 0, 1, 2, 0],
    )
    first = logits(inputs=[3, 4, 5, 1], targets=[8, 1])
    second = logits(inputs=[6, 7, 1, 0, 0, 0], targets=[2, 3, 1, 0])
    np.testing.assert_allclose(packed, np.vstack([first, second]), atol=1e-4)


@pytest.mark.parametrize("groups", [1, 2, 4])
def test_grouped_heads_with_rotary_positions(groups):
    x = RANDOM.normal(size=(2, 7, WIDTH))
    y, w, _ = call(tr.SelfAttention(4, groups, 6, rotary_base=50), x)
    q, k, v = ((x @ w[name]).reshape(2, 7, -1, 6) for name in "qkv")
    turn = np.exp(1j * np.arange(7)[:, None, None] * 50 ** (-np.arange(3) / 3))
    q, k = ((t[..., :3] + 1j * t[..., 3:]) * turn for t in (q, k))
    k, v = (np.repeat(t, 4 // groups, axis=2) for t in (k, v))
    weights = softmax(np.einsum("bihc,bjhc->bhij", q, k.conj()).real)
    expected = np.einsum("bhij,bjhc->bihc", weights, v).reshape(2, 7, -1) @ w["o"]
    np.testing.assert_allclose(y, expected, atol=1e-4)


def test_contextual_positions_of_talking_heads():
    x = RANDOM.normal(size=(1, 5, WIDTH))
    layer = tr.TalkingHeadsSelfAttention("a:2", "s:3", "s:3", 4, 5, 0, "contextual")
    y, w, _ = call(layer, x)
    q, k, v = (np.tensordot(x[0], w[f"{name}/kernel"], 1) for name in "qkv")
    distance = np.arange(5) - np.arange(5)[:, None]
    vectors = w["relative_attention_ak/kernel"][..., np.abs(distance) + 16 * (distance > 0)]
    logits = np.einsum("iac,jac,as->sij", q, k, w["logits/kernel"])
    weights = softmax(logits + np.einsum("iac,sacij->sij", q, vectors))
    expected = np.einsum("sij,jsc,scd->id", weights, v, w["y/kernel"])
    np.testing.assert_allclose(y[0], expected, atol=1e-4)


@pytest.mark.parametrize("policy", ["all", "none", "threshold"])
def test_top_2_routing(policy):
    x = RANDOM.normal(size=(2, 8, WIDTH))
    ids = np.array([[1] * 6 + [0] * 2, [1] * 8])
    layer = tr.MoE1D(4, 0.5, 5, 16, 1, 1.25, second_policy_eval=policy, second_threshold_eval=0.3)
    y, w, context = call(layer, x, sequence_id=ids)
    p = softmax(x @ w["top_2_gating/kernel"]) * ids[..., None]
    expected, room, firsts = np.zeros_like(x), np.full(4, 5), np.zeros(4)
    for token in zip(*np.nonzero(ids), strict=True):
        best = np.argsort(-p[token])[:2]
        firsts[best[0]] += 1 / 16
        for expert, gate in zip(best, p[token][best] / p[token][best].sum(), strict=True):
            if expert == best[0] or policy == "all" or (policy == "threshold" and gate > 0.3):
                room[expert] -= 1
                hidden = np.maximum(x[token] @ w["wi/kernel"][expert], 0)
                expected[token] += (room[expert] >= 0) * gate * hidden @ w["wo/kernel"][expert]
    np.testing.assert_allclose(y, expected, atol=1e-5)
    (loss,) = context.losses
    np.testing.assert_allclose(loss.numpy(), 0.5 * 16 * np.mean(firsts * p.mean((0, 1))), 1e-5)


def loss_and_slopes(model, runtime_options=(), **options):
    mesh = new_mesh()
    targets = token_feed(mesh, "targets", TOKENS)
    logits, loss = model.call_simple(tr.autoregressive_inputs(targets), targets, True, **options)
    variables = mesh.graph.trainable_variables
    runtime = el.Runtime(mesh.graph, **dict(runtime_options))
    loss, *slopes = runtime.run([loss, *el.gradients([loss], variables)], targets=TOKENS)
    assert all(slope.dtype == np.float32 for slope in slopes)
    return logits.dtype, loss, np.concatenate([slope.ravel() for slope in slopes])


@pytest.mark.parametrize("name", [name for name in SELF_LAYERS if "bias" not in name])
def test_bfloat16_activations_over_float32_weights(name):
    model = model_of([SELF_LAYERS[name]])
    _, loss, slopes = loss_and_slopes(model, mode="eval")
    dtype, half_loss, half_slopes = loss_and_slopes(model, mode="eval", variable_dtype=BF16)
    assert str(dtype) == "bfloat16"
    np.testing.assert_allclose(half_loss, loss, rtol=0.02)
    assert np.linalg.norm(half_slopes - slopes) < 0.15 * np.linalg.norm(slopes)


def test_dropout_and_routing_noise_ignore_layouts_and_recomputation():
    layers = [
        tr.SelfAttention(**HEADS, dropout_rate=0.2, relative_attention_type="bias_shared"),
        tr.DenseReluDense(7, 0.2),
        tr.MoE1D(4, 1, 5, 10, dropout_rate=0.2),
        tr.MoE1D(4, 1, 5, 10, moe_gating="switch"),
    ]

    def model(**options):
        return model_of(tr.LayerStack(layers, 2, dropout_rate=0.2, **options))

    _, loss, slopes = loss_and_slopes(model())
    assert abs(loss_and_slopes(model(), mode="eval")[1] - loss) > 0.01
    one_axis = {"mesh_shape": "all:2", "layout": "batch:all,experts:all"}
    for other in loss_and_slopes(model(), one_axis), loss_and_slopes(model(recompute_grads=True)):
        np.testing.assert_allclose(other[1], loss, rtol=1e-5)
        np.testing.assert_allclose(other[2], slopes, atol=1e-5)


def test_a_users_layer_has_a_scope_and_a_loss():
    class Penalized(tr.DenseReluDense):
        def call(self, context, x):
            context.add_loss(el.constant(x.mesh, 3.0))
            return el.layers.dense(super().call(context, x), x.shape.dims[-1], use_bias=False)

    mesh, model = new_mesh(), model_of(tr.LayerStack([Penalized(5)]))
    padding = el.zeros(mesh, "batch:1,length:2", "int32")
    for mode in ("train", "eval"):
        assert model.call_simple(padding, padding, True, mode)[1].numpy() == 3
    names = [variable.name for variable in mesh.graph.all_variables]
    scope = "transformer/block_000/layer_000/Penalized/"
    assert [name.removeprefix(scope) for name in names if scope in name] == [
        "wi/kernel",
        "wo/kernel",
        "dense/kernel",
    ]


def test_a_layers_loss_is_a_scalar():
    class Careless(tr.TransformerLayer):
        def call(self, context, x):
            context.add_loss(x)
            return x

    tokens = el.ones(new_mesh(), "length:2", "int32")
    with pytest.raises(ValueError, match="must be a scalar"):
        model_of([Careless()]).call_simple(tokens, tokens, True)


def test_each_stack_has_its_own_shared_bias():
    mesh, stack = new_mesh(), tr.LayerStack([SELF_LAYERS["SelfAttention-bias_shared"]], 3)
    context = tr.Context(None, mesh, [], "length:2")
    for scope in ("first", "second"):
        with el.variable_scope(scope):
            stack.call(context, el.ones(mesh, "length:2,d_model:4"))
    assert [v.name for v in mesh.graph.all_variables if "bias" in v.name] == [
        f"{scope}/block_000/layer_000/SelfAttention/relative_attention_bias"
        for scope in ("first", "second")
    ]


def test_first_weights_have_their_variances():
    stack = tr.LayerStack([tr.SelfAttention(8, 0, 16), tr.DenseReluDense(256)])
    _, w, _ = call(stack, np.ones((1, 2, 64)))
    truncated = 0.774  # The variance of a normal that is cut off at two standard deviations.
    variances = [1 / (64 * 16), 1 / 64, 1 / 64, 1 / 128, truncated / 64, truncated / 256]
    np.testing.assert_allclose([a.var() for a in w.values() if a.ndim == 2], variances, rtol=0.06)


def test_batch_norm_outside_training_uses_the_moving_averages():
    mesh, x = new_mesh(), RANDOM.normal(3, 2, (50, 4))
    tensor = el.import_array(mesh, x, "batch:50,channels:4")
    trained, updates = el.layers.batch_norm(tensor, True, 0, name="norm")
    evaluated, none = el.layers.batch_norm(tensor, False, 0, name="norm")
    runtime = el.Runtime(mesh.graph)
    for y in runtime.run([trained], updates) + runtime.run([evaluated], none):
        np.testing.assert_allclose(y, (x - x.mean(0)) / x.std(0), atol=1e-6)


@pytest.mark.parametrize("name", ["layer_norm", "batch_norm"])
def test_gradients_of_norms_match_those_of_their_formulas(name):
    mesh = new_mesh()
    x, g = (el.import_array(mesh, RANDOM.normal(1, 2, (5, 3, 4)), "a:5,b:3,c:4") for _ in "xg")
    if name == "layer_norm":
        y, dims = el.layers.layer_norm(x, "b", 0.1), "b"
    else:
        y, dims = el.layers.batch_norm(x, True, 0.5, 0.1)[0], "a,b"
    scale, bias = weights = mesh.graph.trainable_variables
    centred = x - el.reduce_mean(x, reduced_dim=dims)
    plain = centred * el.rsqrt(el.reduce_mean(centred**2, reduced_dim=dims) + 0.1) * scale + bias
    runtime = el.Runtime(mesh.graph)
    runtime.run([], [el.assign(w, 2 + el.range(mesh, w.shape[0], "float64")) for w in weights])

    def two_orders(y):
        first = el.gradients([el.sin(y)], [x, *weights], [g])
        return runtime.run(first + el.gradients([first[0] * first[1]], [x, *weights]))

    for actual, wanted in zip(two_orders(y), two_orders(plain), strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=1e-9, atol=1e-11)


def test_embedding():
    mesh = new_mesh()
    y = el.layers.embedding(el.import_array(mesh, [2, -1, 0], "n:3"), "vocab:4", "d:5", BF16)
    table = el.layers.embedding_weights(mesh, "vocab:4", "d:5", BF16).numpy()
    np.testing.assert_array_equal(y.numpy(), [table[2], np.zeros_like(table[0]), table[0]])


def test_conv1d_with_valid_padding():
    converter = el.test_utils.NumpyConverter()
    x, kernel = RANDOM.normal(size=(2, 4, 6)), RANDOM.normal(size=(1, 3, 6, 1))
    y = el.layers.conv1d(
        converter.convert_np_array_to_mtf_tensor(x, ["batch", "length", "d_model"], "float32"),
        output_dim=el.Dimension("output_dim", 1),
        filter_size=3,
        padding="VALID",
        filter_initializer=lambda shape, dtype, **_: kernel,
    )
    expected = np.stack([np.tensordot(x[:, i : i + 3], kernel[0], 2) for i in (0, 1)], axis=1)
    np.testing.assert_allclose(converter.convert_mtf_tensor_to_np_array(y), expected, atol=1e-5)


@pytest.mark.parametrize("stride", [1, 2, 3, 5])
@pytest.mark.parametrize("size", [1, 2, 4, 9])
def test_conv1d_with_same_padding_rounds_the_length_up(size, stride):
    mesh, x, kernel = new_mesh(), RANDOM.normal(size=(7, 2)), RANDOM.normal(size=(size, 2, 3))
    tensor = el.import_array(mesh, x, "length:7,d:2")
    y = el.layers.conv1d(tensor, "d:3", size, stride, filter_initializer=kernel)
    starts = range(0, 7, stride)
    padded = np.pad(x, [(max(starts[-1] + size - 7, 0) // 2, size), (0, 0)])
    expected = [np.tensordot(padded[start : start + size], kernel, 2) for start in starts]
    np.testing.assert_allclose(y.numpy(), expected, atol=1e-6)


def test_conv1d_with_causal_padding_on_a_split_length():
    mesh, x, kernel = new_mesh(), RANDOM.normal(size=(7, 2)), RANDOM.normal(size=(3, 2, 2))
    tensor = el.import_array(mesh, x, "fw:7,d:2")  # The length has the usual name of the taps.
    y = el.layers.conv1d(tensor, "d:2", padding=[(2, 0)], filter_initializer=kernel)
    padded = np.pad(x, [(2, 0), (0, 0)])
    runtime = el.Runtime(mesh.graph, "all:3", "fw:all")
    expected = [np.tensordot(padded[start : start + 3], kernel, 2) for start in range(7)]
    np.testing.assert_allclose(runtime.run([y])[0], expected)
    assert el.check_gradients(runtime, [y], [tensor, *mesh.graph.all_variables]) < 1e-6


@pytest.mark.parametrize("layer", [tr.Conv1DLayer(3, 6), tr.SeparableConv1DLayer(-1, 2, 6)])
def test_a_convolution_layer_keeps_its_dimensions(layer):
    y, _, _ = call(layer, RANDOM.normal(size=(2, 3, 6)), "train", inputs=TOKENS[:, :3])
    assert y.shape == (2, 3, 6)


def test_a_causal_filter_reads_the_start_token():
    x = RANDOM.normal(size=(1, 2, 6))
    y, w, _ = call(tr.Conv1DLayer(3, 6), x, autoregressive=True, inputs=np.array([[0, 5]]))
    np.testing.assert_allclose(y[0, 0], x[0, 0] @ w["conv2d/kernel"][0, 2], atol=1e-5)


def test_a_funnel_pools_the_length_and_keeps_padding_zero():
    x = RANDOM.normal(size=(2, 3, 4, 5))
    assert call(funnel(), x)[0].shape == (2, 3, 2, 5)
    y, _, context = call(funnel(), x, sequence_id=np.tile([1, 1, 0, 0], (2, 3, 1)))
    assert y[:, :, 0].all() and not y[:, :, 1].any()
    assert context.length_dim == ("length", 2)


ONES = np.ones((1, 3, WIDTH))


@pytest.mark.parametrize(
    ("attempt", "error", "message"),
    [
        (lambda: tr.SelfAttention(0), ValueError, "num_heads is 0"),
        (lambda: tr.SelfAttention(8, 3), ValueError, "must divide"),
        (lambda: tr.SelfAttention(relative_attention_type="x"), ValueError, "bias_shared"),
        (lambda: tr.TalkingHeadsSelfAttention(dynamic_projections=["x"]), ValueError, "x2l"),
        (lambda: tr.DenseReluDense(activation="rellu"), ValueError, '"relu"'),
        (lambda: tr.DenseReluDense(dropout_rate=1), ValueError, "dropout_rate"),
        (lambda: tr.MoE1D(1), ValueError, "at least 2"),
        (lambda: tr.LayerStack([3]), TypeError, "not a TransformerLayer"),
        (lambda: call(tr.TransformerLayer(), ONES), TypeError, "must define call"),
        (lambda: call(tr.EncDecAttention(), ONES), ValueError, "encoder_output"),
        (lambda: call(tr.SelfAttention(1, 1, 3, rotary_base=9), ONES), ValueError, "even"),
        (lambda: call(tr.LayerStack([tr.Conv1DLayer(3, 5)]), ONES), ValueError, "keep its shape"),
        (lambda: call(funnel(), ONES), ValueError, "must divide the length"),
        (lambda: call(funnel(), ONES, autoregressive=True), ValueError, "autoregressive"),
        (
            lambda: call(tr.SeparableConv1DLayer(0, 1, 3), ONES, autoregressive=True),
            ValueError,
            "look ahead",
        ),
        (
            lambda: model_of([]).decode(el.ones(new_mesh(), "length:2", "int32"), alpha=np.nan),
            ValueError,
            "alpha is nan",
        ),
        (lambda: tr.Bitransformer(model_of([]), model_of([])), ValueError, "both sides"),
    ],
)
def test_bad_settings_are_refused(attempt, error, message):
    with pytest.raises(error, match=message):
        attempt()
