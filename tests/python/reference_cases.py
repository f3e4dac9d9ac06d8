"""Builds the computation of each reference file from its metadata.

A builder takes the case and its inputs, by name, and returns tensors by their keys in the file.
"""

import einloom as el
from einloom import transformer as tr


def make_layer(description):
    return getattr(tr, description["class"])(**description["arguments"])


def with_layers(arguments):
    return {**arguments, "layers": [make_layer(layer) for layer in arguments["layers"]]}


def make_model(arguments):
    stack = tr.LayerStack(**with_layers(arguments["layer_stack"]))
    return tr.Unitransformer(**{**arguments, "layer_stack": stack})


def make_context(case, inputs):
    x = inputs["x"]
    given = {name: tensor for name, tensor in inputs.items() if name != "x"}
    # These files hold a filter's output on padding, which is zero where there are sequence ids.
    if case["name"].endswith("_layer_padded"):
        del given["sequence_id"]
    return tr.Context(None, x.mesh, x.shape.dims[:-2], x.shape.dims[-2], **case["context"], **given)


def function(callee, *outputs):
    def build(case, inputs):
        results = callee(*inputs.values(), **case["arguments"])
        keys = [f"output/{name}" for name in outputs or ["y"]]
        return dict(zip(keys, results if len(keys) > 1 else [results], strict=True))

    return build


def dense(x, activation=None, **arguments):
    return el.layers.dense(x, activation=activation and getattr(el, activation), **arguments)


def pool(x, reduce_fn="reduce_mean", **arguments):
    return el.pool_tensor_1d(x, reduce_fn=getattr(el, reduce_fn), **arguments)


def cross_entropy(case, inputs):
    loss = el.layers.softmax_cross_entropy_with_logits(**inputs, **case["arguments"])
    return {"output/loss": loss}


def batch_norm(case, inputs):
    y, updates = el.layers.batch_norm(**inputs, **case["arguments"])
    return {"output/y": y} | {f"state/{update.variable.name}": update.value for update in updates}


def layer(case, inputs):
    context = make_context(case, inputs)
    built = make_layer({"class": case["function"].split(".")[1], "arguments": case["arguments"]})
    y = built.call(context, inputs["x"])
    return {"output/y": y} | dict(zip(["output/aux_loss"], context.losses, strict=False))


def stack(case, inputs):
    context = make_context(case, inputs)
    built = getattr(tr, case["function"].split(".")[1])(**with_layers(case["arguments"]))
    y = built.call(context, inputs["x"])
    marks = {"output/sequence_id": context.sequence_id, "output/position": context.position}
    return {"output/y": y} | {key: value for key, value in marks.items() if key in case["shapes"]}


def run_model(model, case, inputs):
    logits, loss = model.call_simple(**inputs, compute_loss=True, **case["context"])
    return {"output/logits": logits, "output/loss": loss}


def unitransformer(case, inputs):
    return run_model(make_model(case["arguments"]), case, inputs)


def bitransformer(case, inputs):
    sides = {side: make_model(case["arguments"][side]) for side in ("encoder", "decoder")}
    return run_model(tr.Bitransformer(**case["arguments"] | sides), case, inputs)


ATTENTION_LAYERS = [
    "SelfAttention",
    "EncDecAttention",
    "LocalSelfAttention",
    "TalkingHeadsSelfAttention",
    "GeneralBilinearSelfAttention",
]
OTHER_LAYERS = ["DenseReluDense", "Conv1DLayer", "SeparableConv1DLayer"]
CONVOLUTIONS = ["conv1d", "separable_conv1d", "conv2d", "conv3d", "conv2d_transpose"]

BUILDERS = {
    "cumsum": function(el.cumsum),
    "shift": function(el.shift),
    "top_k": function(el.top_k, "values", "indices"),
    "pool_tensor_1d": function(pool),
    "stride_tensor_1d": function(el.stride_tensor_1d),
    "layers.dense": function(dense),
    "layers.layer_norm": function(el.layers.layer_norm),
    "layers.batch_norm": batch_norm,
    "layers.softmax_cross_entropy_with_logits": cross_entropy,
    **{f"layers.{name}": function(getattr(el.layers, name)) for name in CONVOLUTIONS},
    "transformer_layers._relative_position_bucket": function(tr.relative_position_bucket, "bucket"),
    **{f"transformer_layers.{name}": layer for name in ATTENTION_LAYERS + OTHER_LAYERS},
    "moe.MoE1D": layer,
    "transformer.LayerStack": stack,
    "funnel_transformer.FunnelTransformerLayerStack": stack,
    "transformer.Unitransformer": unitransformer,
    "transformer.Bitransformer": bitransformer,
}
