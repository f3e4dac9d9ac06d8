"""Pretrained models, text in and text out. They need the package's extra `hub`."""

import importlib
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

import einloom as el

_FILES = ["config.json", "tokenizer.json", "model*.safetensors", "model.safetensors.index.json"]


def _find_model(name: str | Path) -> Path:
    """The folder `name`, or else that of the model on the Hugging Face hub, downloaded once."""
    if Path(name).is_dir():
        return Path(name)
    hub = _import_extra("huggingface_hub")
    try:
        return Path(hub.snapshot_download(str(name), allow_patterns=_FILES))
    except Exception as error:  # Its HTTP client's errors have no common base with the others.
        reason = str(error).strip().partition("\n")[0]
        raise OSError(f"{name} is no folder, and the hub didn't give it: {reason}") from error


def split_runtime(
    graph: el.Graph, mesh_shape: str | int | None, layout: str | None, seed: int
) -> el.Runtime:
    """A runtime for decoding, which by default gives each rank a part of every large matrix."""
    if not isinstance(mesh_shape, str):
        mesh_shape = f"all:{el.rank_count() if mesh_shape is None else mesh_shape}"
    if layout is None:
        names = el.Shape(mesh_shape).dimension_names[-1:]
        layout = ",".join(f"{dim}:{name}" for dim in ("heads", "d_ff", "vocab") for name in names)
    return el.Runtime(graph, mesh_shape, layout, seed=seed)


class T5:
    """T5 or Flan-T5 with its tokenizer, from a folder or the hub."""

    def __init__(
        self,
        name: str | Path,
        mesh_shape: str | int | None = None,
        layout: str | None = None,
        seed: int = 0,
    ) -> None:
        tokenizers = _import_extra("tokenizers")
        folder = _find_model(name)
        self.mesh = el.Mesh(el.Graph(), "mesh")
        self.network = el.models.T5(self.mesh, folder)
        tokenizer = tokenizers.Tokenizer.from_file(folder / "tokenizer.json")
        tokenizer.truncation = tokenizer.padding = None
        # T5 was trained without tokens for stray spaces, which Flan-T5's file would keep.
        tokenizer.piece_normalizer = tokenizers.piece_normalizers.Metaspace(
            prepend="always", replacement="▁", whitespace_match="any_unicode"
        )
        self.tokenizer = tokenizer.compile()
        self.runtime = split_runtime(self.mesh.graph, mesh_shape, layout, seed)
        self.network.restore(self.runtime)

    def generate(
        self,
        prompts: Sequence[str],
        max_new_tokens: int = 256,
        sampling: el.models.Sampling | None = None,
    ) -> list[str]:
        """The answer to each prompt, decoded as one batch, and by default greedily."""
        if isinstance(prompts, str):
            raise TypeError("prompts must be a list of strings, not one string")
        tokens = [self.tokenizer.encode(prompt).ids for prompt in prompts]
        sampling = sampling or el.models.Sampling()
        answers = self.network.generate(self.runtime, tokens, max_new_tokens, sampling)
        return [self.tokenizer.decode(answer) for answer in answers]


def _import_extra(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f'T5 needs {name}: pip install "einloom[hub]"') from error
