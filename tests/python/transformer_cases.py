"""Small layers of every type, and models around them."""

import numpy as np

import einloom as el
from einloom import transformer as tr

VOCAB, WIDTH = 11, 8
HEADS = {"num_heads": 4, "key_value_size": 4}
TALKING = {
    "key_heads_dims": "heads:2,key_heads:2",
    "softmax_heads_dims": "heads:2,softmax_heads:3",
    "value_heads_dims": "heads:2,value_heads:2",
    "key_size": 3,
    "value_size": 5,
    "dynamic_projections": ["x2l", "m2l", "x2w", "m2w"],
    "dynamic_projections_init_scale": 1.0,
}
# With room for every token, no token affects another.
EXPERTS = {"num_experts": 3, "hidden_size": 5, "group_size": 8, "capacity_factor_eval": 3}


class RunningSum(tr.TransformerLayer):
    """A user's layer that looks back, and leaves its variables' names to the defaults."""

    def call(self, context, x):
        memory = context.remember(
            el.layers.dense(x, "hidden:6", variable_dtype=context.variable_dtype)
        )
        index = el.range(x.mesh, context.length_dim, "int32")
        index = index if context.step_index is None else context.position
        sees = el.range(x.mesh, memory.shape.get_dim_by_name("memory_length"), "int32") <= index
        if context.sequence_id is not None:
            same = el.equal(context.sequence_id, context.remember(context.sequence_id))
            sees = el.logical_and(sees, same)
        total = el.reduce_sum(el.where(sees, memory, 0), reduced_dim="memory_length")
        return el.layers.dense(total, x.shape.dims[-1], "hidden")


def with_each_relative_type(layer, **arguments):
    return {
        f"{layer.__name__}-{kind}": layer(
            **arguments, relative_attention_type=kind, relative_attention_num_buckets=8
        )
        for kind in (None, "bias", "bias_shared", "contextual")
    }


SELF_LAYERS = {
    **with_each_relative_type(tr.SelfAttention, **HEADS),
    **with_each_relative_type(tr.LocalSelfAttention, radius=3, **HEADS),
    **with_each_relative_type(tr.TalkingHeadsSelfAttention, **TALKING),
    **with_each_relative_type(tr.GeneralBilinearSelfAttention, heads_dims="heads:3"),
    "grouped_rotary": tr.SelfAttention(
        **HEADS, num_memory_heads=2, rotary_base=100, relative_attention_type="contextual"
    ),
    "one_shared_kv": tr.SelfAttention(**HEADS, num_memory_heads=1, shared_kv=True),
    "gated": tr.DenseReluDense(7, activation=["gelu", "linear"], use_bias=True),
    "conv": tr.Conv1DLayer(4, WIDTH, "relu"),
    "separable": tr.SeparableConv1DLayer(-2, 0, WIDTH),
    "switch": tr.MoE1D(**EXPERTS, moe_gating="switch"),
    "top_2": tr.MoE1D(**EXPERTS, second_policy_eval="threshold"),
    "user": RunningSum(),
}
ENCODER_READERS = {
    **with_each_relative_type(tr.EncDecAttention, **HEADS),
    **with_each_relative_type(tr.TalkingHeadsEncDecAttention, **TALKING),
    **with_each_relative_type(tr.GeneralBilinearEncDecAttention, heads_dims="heads:3"),
    "rotary_reader": tr.EncDecAttention(**HEADS, rotary_base=10),
}


def model_of(stack, **options):
    defaults = {
        "d_model": WIDTH,
        "input_vocab_size": VOCAB,
        "output_vocab_size": VOCAB,
        "max_length": 16,
        "vocab_divisor": 4,
    }
    stack = tr.LayerStack(stack, 2) if isinstance(stack, list) else stack
    return tr.Unitransformer(stack, **defaults | options)


def encoder_decoder(reader, encoder_stack=None, **options):
    attention = tr.SelfAttention(**HEADS)
    encoder = model_of(
        encoder_stack or [attention],
        name="encoder",
        autoregressive=False,
        output_vocab_size=None,
        **options,
    )
    return tr.Bitransformer(encoder, model_of([attention, reader], name="decoder", **options))


def funnel(pooling_type="mean"):
    layers = [
        tr.SelfAttention(**HEADS, relative_attention_type="bias_shared"),
        tr.DenseReluDense(7),
    ]
    return tr.FunnelTransformerLayerStack(layers, 2, [1, 2], [1, 1], pooling_type=pooling_type)


def token_feed(mesh, name, array):
    batch, length = np.shape(array)
    return el.placeholder(mesh, name, f"batch:{batch},length:{length}", "int32")
