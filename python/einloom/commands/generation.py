"""`einloom generate`."""

import argparse
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import einloom as el
from einloom.commands.run_folder import RunFolder
from einloom.commands.settings import add_mesh_options
from einloom.commands.text import add_encoding_option, integer, normalized, read_text
from einloom.pretrained import T5, split_runtime


def generate(parser: argparse.ArgumentParser) -> Callable[[argparse.Namespace], None]:
    """Continue prompts with a trained model, or answer them with T5."""
    add = parser.add_argument
    add("model", help="the folder of a run or of a T5 model, or a name on the Hugging Face hub")
    add("prompts", nargs="*", metavar="PROMPT")
    add("-f", "--file", type=Path, help="more prompts, one to a line")
    add_encoding_option(parser)
    add("-n", "--max-new-tokens", type=integer, default=256, help="(default: 256)")
    add("--temperature", type=float, help="0 is greedy (default: 0 for T5 and beams, else 0.8)")
    add("--top-k", type=integer, default=-1, help="sample among this many tokens")
    add("--top-p", type=float, default=1.0, help="sample among tokens with this total probability")
    add("--beam-size", type=integer, default=1, help="above 1, a beam search")
    add("--length-penalty", type=float, default=1.0, help="of a beam search (default: 1)")
    add("--seed", type=int, default=0, help="of the sampling (default: 0)")
    add_mesh_options(parser, None)

    def run(options: argparse.Namespace) -> None:
        prompts = [normalized(prompt) for prompt in options.prompts]
        for prompt in prompts:
            if re.search(
                "[\ud800-\udfff]", prompt
            ):  # How Python passes bytes that it can't decode.
                raise ValueError(f"the prompt {prompt!r} is not {sys.getfilesystemencoding()} text")
        if options.file is not None:
            lines = read_text(options.file, options.encoding).split("\n")
            prompts += [line for line in lines if line.strip()]
            if not prompts:
                raise ValueError(f"{options.file} has no prompts")
        if not 0 <= options.seed < 2**64:
            raise ValueError(f"--seed is {options.seed}, but must be from 0 to 2**64 - 1")
        folder = RunFolder(Path(options.model))
        is_run = folder.has_checkpoint
        for text in _continue(folder, prompts, options) if is_run else _answer(prompts, options):
            if el.rank() == 0:
                print(text, flush=True)

    return run


def _sampling(options: argparse.Namespace, samples: bool) -> el.models.Sampling:
    temperature = options.temperature
    if temperature is None:
        samples = samples or options.top_k != -1 or options.top_p != 1
        temperature = 0.8 if samples and options.beam_size == 1 else 0
    return el.models.Sampling(
        temperature=temperature,
        top_k=options.top_k,
        top_p=options.top_p,
        beam_size=options.beam_size,
        length_penalty=options.length_penalty,
    )


def _continue(folder: RunFolder, prompts: list[str], options: argparse.Namespace) -> Iterator[str]:
    graph = el.Graph()
    model = el.models.ByteModel(el.Mesh(graph, "mesh"), folder.settings().model)
    runtime = split_runtime(graph, options.mesh_shape, options.layout, options.seed)
    runtime.restore(folder.path, graph.trainable_variables)
    for prompt in prompts or [""]:
        text = model.generate(runtime, prompt, options.max_new_tokens, _sampling(options, True))
        yield prompt + text.decode(errors="replace")


def _answer(prompts: list[str], options: argparse.Namespace) -> Iterator[str]:
    if not prompts:
        raise ValueError(f"{options.model} is not the folder of a run, and T5 needs a prompt")
    model = T5(options.model, options.mesh_shape, options.layout, options.seed)
    for prompt in prompts:
        yield from model.generate([prompt], options.max_new_tokens, _sampling(options, False))
