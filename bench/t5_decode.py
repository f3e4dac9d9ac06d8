"""Times greedy decoding with T5 at batch 1 in float32, beside `transformers` and CTranslate2.

    python bench/t5_decode.py --peers-python ENVIRONMENT/bin/python

A pass answers each prompt of cases/t5_prompts.txt in turn, from tokens to tokens, encoder included.
A machine's speed drifts, so the engines take turns, and a ratio is the median over the passes.
"""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

import harness

PROMPTS = (Path(__file__).parent / "cases/t5_prompts.txt").read_text("utf-8").splitlines()
NEW_TOKENS = 64
SPIN_SECONDS = 0.25  # The last engine's OpenMP threads may stay busy for this long.
Engine = tuple[list, Callable[[list], list[int]]]  # The encoded prompts, and what answers one.


def einloom(name: str) -> Engine:
    from einloom.pretrained import T5

    t5 = T5(name)
    prompts = [t5.tokenizer.encode(prompt).ids for prompt in PROMPTS]
    return prompts, lambda ids: t5.network.generate(t5.runtime, [ids], NEW_TOKENS)[0]


def transformers(name: str) -> Engine:
    from transformers import AutoTokenizer, T5ForConditionalGeneration

    tokenizer = AutoTokenizer.from_pretrained(name)
    model = T5ForConditionalGeneration.from_pretrained(name)
    prompts = [tokenizer(prompt, return_tensors="pt").input_ids for prompt in PROMPTS]
    return prompts, lambda ids: model.generate(ids, max_new_tokens=NEW_TOKENS)[0, 1:].tolist()


def ctranslate2(name: str) -> Engine:
    from ctranslate2 import Translator, converters
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name)
    with tempfile.TemporaryDirectory() as folder:
        converters.TransformersConverter(name).convert(folder, force=True)
        threads = len(os.sched_getaffinity(0))
        translator = Translator(folder, compute_type="float32", intra_threads=threads)

    def answer(tokens: list) -> list[int]:
        (result,) = translator.translate_batch(
            [tokens], beam_size=1, max_decoding_length=NEW_TOKENS, return_end_token=True
        )
        return tokenizer.convert_tokens_to_ids(result.hypotheses[0])

    return [tokenizer.convert_ids_to_tokens(tokenizer.encode(p)) for p in PROMPTS], answer


ENGINES = {engine.__name__: engine for engine in (einloom, transformers, ctranslate2)}


@cache
def warmed_up(engine: str, model: str) -> Engine:
    prompts, answer = ENGINES[engine](model)
    for prompt in prompts:
        answer(prompt)
    return prompts, answer


def measure(engine: str, model: str) -> dict:
    prompts, answer = warmed_up(engine, model)
    time.sleep(SPIN_SECONDS)
    start = time.perf_counter()
    answers = [answer(prompt) for prompt in prompts]
    each = 1e3 * (time.perf_counter() - start) / sum(map(len, answers))
    return {"each": each, "answers": answers}


def main() -> None:
    harness.serve(measure)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--passes", type=int, default=15)
    harness.add_arguments(parser, list(ENGINES)[1:])
    options = parser.parse_args()
    engines = [harness.OWN_ENGINE, *options.peers]
    workers = [harness.Worker(engine, options.peers_python) for engine in engines]
    turns = [[worker.ask(options.model) for worker in workers] for _ in range(options.passes)]
    for worker in workers:
        worker.close()
    print(f"{'engine':14}{'tokens':>8}{'ms/token':>10}{'ratio':>8}{'same answers':>14}")
    for i, engine in enumerate(engines):
        answers = turns[0][i]["answers"]
        tokens = sum(map(len, answers))
        same = sum(a == b for a, b in zip(answers, turns[0][0]["answers"], strict=True))
        each = statistics.median(turn[i]["each"] for turn in turns)
        ratio = statistics.median(turn[i]["each"] / turn[0]["each"] for turn in turns)
        print(f"{engine:14}{tokens:8}{each:10.2f}{ratio:8.2f}{same:11}/{len(PROMPTS)}")


if __name__ == "__main__":
    main()
