"""Decoding with a cache, against searches in Python over the logits of whole sequences."""

import re

import numpy as np
import pytest
from graph_tools import new_mesh
from transformer_cases import (
    ENCODER_READERS,
    SELF_LAYERS,
    VOCAB,
    encoder_decoder,
    funnel,
    model_of,
    token_feed,
)

import einloom as el
from einloom import transformer as tr

PROMPTS = np.array([[3, 4, 5, 0], [0, 0, 0, 0], [7, 0, 2, 9]])
STARTS = [3, 0, 4]
SOURCES = np.array([[3, 4, 5, 6, 2, 1], [8, 1, 0, 0, 0, 0], [7, 9, 1, 0, 0, 0]])
LENGTH = 10
SPLIT = {"mesh_shape": "x:2,y:2", "layout": "batch:x,heads:y,vocab:y,experts:y,d_ff:y"}


def uncached(model, runtime, mesh, shape):
    """A function from sequences to the log-probabilities of each of their positions."""
    targets = token_feed(mesh, "targets", np.zeros(shape))
    if isinstance(model, tr.Bitransformer):
        sources = el.import_array(mesh, SOURCES, "batch:3,length:6")
        ones = el.ones_like(targets)
        logits, _ = model.call_simple(sources, targets, False, "eval", decoder_sequence_id=ones)
    else:
        logits, _ = model.call_simple(tr.autoregressive_inputs(targets), None, False, "eval")
    program = runtime.compile([el.log_softmax(logits, "vocab")])
    return lambda ids: program(targets=ids)[0][..., :VOCAB]


def assert_greedy(ids, log_p, starts):
    for row, start in enumerate(starts):
        chosen = np.take_along_axis(log_p[row], ids[row, :, None], 1)[start:, 0]
        np.testing.assert_allclose(chosen, log_p[row, start:].max(1), atol=1e-4)


@pytest.mark.parametrize("name", SELF_LAYERS)
def test_cached_and_uncached_agree(name):
    mesh, model = new_mesh(), model_of([SELF_LAYERS[name]])
    prompts = token_feed(mesh, "prompts", PROMPTS)
    result = model.decode(prompts, max_decode_length=LENGTH, stop_at_token=None)
    for options in ({}, SPLIT):
        runtime = el.Runtime(mesh.graph, **options)
        (ids,) = runtime.run([result], prompts=PROMPTS)
        if not options:
            log_p = uncached(model, runtime, mesh, ids.shape)
        assert_greedy(ids, log_p(ids), STARTS)
        for row, start in enumerate(STARTS):
            np.testing.assert_array_equal(ids[row, :start], PROMPTS[row, :start])


class Spy(tr.TransformerLayer):
    """Keeps a copy of its input at each step of decoding, and adds nothing."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def call(self, context, x):
        def record(array):
            self.seen.append(array.copy())
            return np.zeros_like(array)

        return el.slicewise(record, [x])


@pytest.mark.parametrize("name", [*SELF_LAYERS, *ENCODER_READERS])
def test_each_step_has_the_activations_of_the_whole_pass(name):
    mesh, spy = new_mesh(), Spy()
    stack = tr.LayerStack([(SELF_LAYERS | ENCODER_READERS)[name]] * 2 + [spy])
    encoder = encoder_decoder(spy).encoder
    model = tr.Bitransformer(encoder, model_of(stack, name="decoder"))
    sources = el.import_array(mesh, SOURCES, "batch:3,length:6")
    runtime = el.Runtime(mesh.graph)
    result = model.decode(sources, temperature=1, max_decode_length=LENGTH, stop_at_token=None)
    (ids,) = runtime.run([result])
    uncached(model, runtime, mesh, ids.shape)(ids)
    *steps, whole = spy.seen
    np.testing.assert_allclose(np.concatenate(steps, axis=1), whole, atol=1e-4)


@pytest.mark.parametrize("encoder_stack", [None, funnel()])
def test_encoder_decoder_under_a_layout(encoder_stack):
    mesh = new_mesh()
    model = encoder_decoder(ENCODER_READERS["EncDecAttention-None"], encoder_stack)
    result = model.decode(token_feed(mesh, "sources", SOURCES), stop_at_token=None)
    runtime = el.Runtime(mesh.graph, **SPLIT)
    (ids,) = runtime.run([result], sources=SOURCES)
    assert ids.shape == (3, 16)
    assert_greedy(ids, uncached(model, runtime, mesh, ids.shape)(ids), [0, 0, 0])


def test_one_program_serves_any_prompt_and_number_of_steps():
    mesh, model = new_mesh(), model_of([SELF_LAYERS["SelfAttention-bias"]])
    prompts = token_feed(mesh, "prompts", PROMPTS)
    steps = el.placeholder(mesh, "steps", "batch:3", "int32")
    endless = model.decode(prompts, max_decode_length=LENGTH, stop_at_token=None)
    runtime = el.Runtime(mesh.graph)
    stop = int(runtime.run([endless], prompts=PROMPTS)[0][0, 4])
    options = {"max_decode_length": LENGTH, "remove_partial_sequences": True}
    limited = model.sample_autoregressive(prompts, stop, steps, **options)
    never = model.sample_autoregressive(prompts, stop, never_end=True, **options)
    program = runtime.compile([endless, limited, never])
    for order, counts in (([0, 1, 2], [9, 0, 99]), ([2, 0, 1], [1, 1, 3])):
        whole, new, unending = program(prompts=PROMPTS[order], steps=counts)
        assert stop not in unending or stop == 0
        for row, count in enumerate(counts):
            expected = whole[row, STARTS[order[row]] :][:count].tolist()
            expected = expected[: expected.index(stop) + 1] if stop in expected else expected
            assert new[row].tolist() == expected + [0] * (LENGTH - len(expected))


@pytest.mark.parametrize(("batch", "options"), [(1, {}), (4, {}), (4, SPLIT)])
@pytest.mark.parametrize("beam_size", [1, 3])
def test_a_step_never_copies_the_cache(batch, options, beam_size):
    mesh, model = new_mesh(), model_of([tr.SelfAttention(4, 0, 7)], max_length=53)
    result = model.decode(
        token_feed(mesh, "prompts", np.ones((batch, 3))), beam_size=beam_size, max_decode_length=53
    )
    listing = el.Runtime(mesh.graph, **options).compile([result]).listing()
    step = listing.split("repeat {")[1].splitlines()
    writes = [line.split() for line in step if line.startswith("overwrite")]
    assert writes and all(words[-1] in words[:-1] for words in writes)
    assert not [line for line in step if re.match(r"(loop|gather).*53, .*7\)", line)]


@pytest.mark.parametrize(("top_k", "top_p"), [(-1, 1), (3, 1), (-1, 0.7), (5, 0.8)])
def test_sampling_follows_the_kept_probabilities(top_k, top_p):
    mesh, model, count = new_mesh(), model_of([tr.DenseReluDense(7)]), 20000
    prompts = el.zeros(mesh, f"batch:{count},length:1", "int32")
    result = model.decode(
        prompts, temperature=1.5, sampling_keep_top_k=top_k, sampling_keep_top_p=top_p
    )
    runtime = el.Runtime(mesh.graph)
    (ids,) = runtime.run([result])
    p = np.exp(uncached(model, runtime, mesh, (1, 1))(ids[:1])[0, 0] / 1.5)
    order = np.argsort(-p)[: top_k if top_k > 0 else None]
    order = order[np.cumsum(p[order]) - p[order] < top_p * p[order].sum()]
    assert set(ids.flat) == set(order)
    shares = np.bincount(ids[:, 0], minlength=VOCAB)[order] / count
    np.testing.assert_allclose(shares, p[order] / p[order].sum(), atol=0.015)


def naive_beam_search(next_log_p, prompt, size, alpha, stop, early_stopping):
    running, ended = [(0.0, prompt)], []
    for count in range(1, LENGTH - len(prompt) + 1):
        candidates = [
            (score + log_p, [*ids, token])
            for score, ids in running
            for token, log_p in enumerate(next_log_p(ids))
        ]
        running = []
        for rank, (score, ids) in enumerate(sorted(candidates, reverse=True)):
            if ids[-1] != stop and len(ids) < LENGTH:
                running.append((score, ids))
            elif rank < size:
                ended.append((score / count**alpha, ids))
        running, ended = running[:size], sorted(ended, reverse=True)[:size]
        if len(ended) == size and (
            early_stopping or not running or running[0][0] / count**alpha <= ended[-1][0]
        ):
            break
    return ended[0][1] + [0] * (LENGTH - len(ended[0][1]))


@pytest.mark.parametrize(
    ("size", "alpha", "early_stopping", "options"),
    [
        (2, 0, False, {}),
        (3, 1, False, SPLIT),
        (3, 1, True, {}),
        (7, 2, False, {}),
        (4, 2, False, {"mesh_shape": "x:3,y:2", "layout": "memory_length:x,beam:y"}),
    ],
)
@pytest.mark.parametrize("has_encoder", [False, True])
def test_beam_search(size, alpha, early_stopping, options, has_encoder):
    mesh = new_mesh()
    if has_encoder:
        model, inputs = encoder_decoder(ENCODER_READERS["EncDecAttention-bias"]), SOURCES
    else:
        model, inputs = model_of([SELF_LAYERS["grouped_rotary"], SELF_LAYERS["conv"]]), PROMPTS
    runtime = el.Runtime(mesh.graph, **options)
    log_p = uncached(model, runtime, mesh, (3, LENGTH))
    # A likely token, so that sequences end at several lengths.
    stop = int(np.argsort(log_p(np.full((3, LENGTH), 5)).mean((0, 1)))[-2])
    result = model.decode(
        token_feed(mesh, "inputs", inputs),
        beam_size=size,
        alpha=alpha,
        max_decode_length=LENGTH,
        stop_at_token=stop,
        early_stopping=early_stopping,
    )
    (ids,) = runtime.run([result], inputs=inputs)
    for row in range(3):

        def next_log_p(prefix, row=row):
            return log_p(np.tile(prefix + [0] * (LENGTH - len(prefix)), (3, 1)))[row, len(prefix)]

        prompt = [] if has_encoder else PROMPTS[row, : STARTS[row]].tolist()
        expected = naive_beam_search(next_log_p, prompt, size, alpha, stop, early_stopping)
        assert ids[row].tolist() == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"temperature": -1}, "temperature"),
        ({"sampling_keep_top_k": 0}, "sampling_keep_top_k"),
        ({"sampling_keep_top_p": 0}, "sampling_keep_top_p"),
        ({"beam_size": 0}, "beam_size"),
        ({"beam_size": 2, "temperature": 1}, "temperature of 0"),
        ({"max_decode_length": 3}, "padded to 4"),
        ({"max_decode_length": 17}, "max_length of 16"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        model_of([]).decode(token_feed(new_mesh(), "prompts", PROMPTS), **options)
