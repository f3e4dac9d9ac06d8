"""Tiny random models in Hugging Face's format, against a plain NumPy T5.

bench/t5_check.py compares the real ones with `transformers`.
"""

import json
import sys

import numpy as np
import pytest
import tokenizers
from einloom.cli import main
from einloom.pretrained import T5

import einloom as el

WORDS = ["<pad>", "</s>", *"abcdefghijklmnopq"]
SIZES = {"vocab_size": len(WORDS), "d_model": 8, "d_kv": 4, "num_heads": 3, "d_ff": 10}
FIRST = {"model_type": "t5", "num_layers": 2, "relative_attention_num_buckets": 8, **SIZES}
FLAN = FIRST | {
    "num_decoder_layers": 1,
    "feed_forward_proj": "gated-gelu",
    "tie_word_embeddings": False,
}


def write_model(folder, config):
    """Writes the files and returns the weights. The Flan form has float16 weights in two files."""
    is_flan = "feed_forward_proj" in config
    shapes = {"shared": (len(WORDS), 8)} | ({"lm_head": (len(WORDS), 8)} if is_flan else {})
    for side, kinds in ("encoder", ["Self"]), ("decoder", ["Self", "EncDec"]):
        shapes[f"{side}.final_layer_norm"] = (8,)
        shapes[f"{side}.block.0.layer.0.SelfAttention.relative_attention_bias"] = (8, 3)
        for block in range(1 if is_flan and side == "decoder" else 2):
            for n, kind in enumerate([*kinds, None]):
                layer = f"{side}.block.{block}.layer.{n}"
                shapes[f"{layer}.layer_norm"] = (8,)
                if kind:
                    shapes |= {f"{layer}.{kind}Attention.{name}": (12, 8) for name in "qkv"}
                    shapes[f"{layer}.{kind}Attention.o"] = (8, 12)
                else:
                    for name in ["wi_0", "wi_1"] if is_flan else ["wi"]:
                        shapes[f"{layer}.DenseReluDense.{name}"] = (10, 8)
                    shapes[f"{layer}.DenseReluDense.wo"] = (8, 10)
    random = np.random.default_rng(3)
    dtype = np.float16 if is_flan else np.float32
    arrays = {f"{k}.weight": random.normal(0, 0.7, s).astype(dtype) for k, s in shapes.items()}
    files = {name: f"model{name[0] == 'e' if is_flan else ''}.safetensors" for name in arrays}
    for file in set(files.values()):
        el.save_safetensors(folder / file, {k: v for k, v in arrays.items() if files[k] == file})
    if is_flan:
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    (folder / "config.json").write_text(json.dumps(config))

    vocabulary = {f"▁{word}": i for i, word in enumerate(WORDS)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, unk_token="▁q"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Split("▁", behavior="merged_with_next")
    tokenizer.decoder = tokenizers.decoders.Metaspace()
    tokenizer.save(str(folder / "tokenizer.json"))
    return {name: arrays[f"{name}.weight"].astype(np.float64) for name in shapes}


def bucket(r, both_ways):
    count, n = (4, abs(r)) if both_ways else (8, max(-r, 0))
    exact = count // 2
    if n >= exact:
        n = min(count - 1, exact + int(exact * np.log(n / exact) / np.log(128 / exact) + 1e-9))
    return n + count * (both_ways and r > 0)


def numpy_logits(w, inputs, previous):
    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * w[name]

    def attend(x, memory, name, bias):
        q, k, v = (
            (source @ w[f"{name}.{part}"].T).reshape(-1, 3, 4)
            for source, part in zip((x, memory, memory), "qkv", strict=True)
        )
        scores = np.einsum("ihc,jhc->ijh", q, k) + bias
        p = np.exp(scores - scores.max(1, keepdims=True))
        mixed = np.einsum("ijh,jhc->ihc", p / p.sum(1, keepdims=True), v)
        return mixed.reshape(-1, 12) @ w[f"{name}.o"].T

    def feed_forward(x, name):
        if f"{name}.wi" in w:
            return np.maximum(x @ w[f"{name}.wi"].T, 0) @ w[f"{name}.wo"].T
        z = x @ w[f"{name}.wi_0"].T
        gelu = z / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (z + 0.044715 * z**3)))
        return (gelu * (x @ w[f"{name}.wi_1"].T)) @ w[f"{name}.wo"].T

    def stack(side, ids, memory=None):
        x, places, encodes = w["shared"][ids], range(len(ids)), memory is None
        table = w[f"{side}.block.0.layer.0.SelfAttention.relative_attention_bias"]
        bias = table[[[bucket(j - i, encodes) for j in places] for i in places]]
        if not encodes:
            bias[np.triu_indices(len(ids), 1)] = -np.inf
        for at in (f"{side}.block.{block}.layer" for block in range(2)):
            if f"{at}.0.layer_norm" not in w:
                break
            h = norm(x, f"{at}.0.layer_norm")
            x = x + attend(h, h, f"{at}.0.SelfAttention", bias)
            if not encodes:
                x = x + attend(norm(x, f"{at}.1.layer_norm"), memory, f"{at}.1.EncDecAttention", 0)
            last = f"{at}.{1 if encodes else 2}"
            x = x + feed_forward(norm(x, f"{last}.layer_norm"), f"{last}.DenseReluDense")
        return norm(x, f"{side}.final_layer_norm")

    h = stack("decoder", previous, stack("encoder", inputs))
    return h @ w.get("lm_head", w["shared"] / np.sqrt(8)).T


def numpy_greedy(weights, inputs, count):
    answer = []
    while len(answer) < count and answer[-1:] != [1]:
        answer.append(int(numpy_logits(weights, inputs, [0, *answer])[-1].argmax()))
    return answer


@pytest.mark.parametrize("config", [FIRST, FLAN], ids=["first", "flan"])
@pytest.mark.parametrize("processors", [1, 2])
def test_logits_and_answers(tmp_path, config, processors):
    weights = write_model(tmp_path, config)
    t5 = T5(tmp_path, processors)
    inputs, targets = [5, 9, 2, 17, 3, 3, 11, 1], [4, 8, 15, 16, 2, 1]
    logits, _ = t5.network.model.call_simple(
        el.import_array(t5.mesh, np.int32([*inputs, 0, 0]), "length:10"),
        el.import_array(t5.mesh, np.int32(targets), "length:6"),
        False,
        mode="eval",
    )
    expected = numpy_logits(weights, inputs, [0, *targets[:-1]])
    np.testing.assert_allclose(t5.runtime.run([logits])[0], expected, atol=1e-4)

    prompts = [inputs, [7, 1], [*range(2, 19), 1]]
    answers = [numpy_greedy(weights, prompt, 7) for prompt in prompts]
    assert t5.network.generate(t5.runtime, prompts, 7) == answers


def test_the_command_answers_each_prompt(tmp_path, capsys):
    weights = write_model(tmp_path, FLAN)
    (tmp_path / "prompts.txt").write_bytes(b"\xef\xbb\xbfd e\r\n\r\n")
    main(["generate", str(tmp_path), "a  b c ", "-n", "5", "--file", str(tmp_path / "prompts.txt")])
    answers = [numpy_greedy(weights, prompt, 5) for prompt in ([2, 3, 4], [5, 6])]
    assert capsys.readouterr().out.splitlines() == [" ".join(WORDS[i] for i in a) for a in answers]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "gpt2"}, 'model_type is "gpt2"'),
        ({"feed_forward_proj": "gelu"}, "not supported"),
        ({"relative_attention_max_distance": 64}, "is 64, not 128"),
        ({"d_model": "wide"}, r"config\.json"),
        ({"d_ff": 1e30}, "d_ff: 1e.30 is not a whole number"),
        ({"pad_token_id": 0.5}, "pad_token_id: 0.5 is not a whole number"),
        ({"d_ff": 11}, "DenseReluDense"),
        ({"num_layers": 3}, r"block\.2"),
    ],
)
def test_a_model_that_is_not_understood_is_refused(tmp_path, change, message):
    write_model(tmp_path, FIRST)
    (tmp_path / "config.json").write_text(json.dumps(FIRST | change))
    with pytest.raises(ValueError, match=message):
        T5(tmp_path)


def test_a_missing_package_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(SystemExit, match=r'pip install "einloom\[hub\]"'):
        main(["generate", str(tmp_path), "a"])
