"""The settings of a training run: from TOML, the command line, and the run's own folder."""

import argparse
import json
import re
import tomllib
from pathlib import Path
from typing import Any

import einloom as el
from einloom.commands.text import integer, read_text, suggestion

SAVED = "settings.toml"
SPLITTABLE = (
    *("auto", "batch", "beam", "length", "memory_length", "vocab", "d_model", "d_ff", "d_kv"),
    *("heads", "key_heads", "value_heads", "experts", "expert_hidden"),
)
KINDS = {int: "a whole number", float: "a number", str: "a word in quotes", list: "a list of words"}


class Settings:
    """The tables [model] and [training]. Their keys and defaults are those of the C++ structs."""

    def __init__(self) -> None:
        self.model = el.models.ModelConfig()
        self.training = el.models.TrainingConfig()

    def values(self) -> dict[str, Any]:
        """Every setting, by a name such as "model.d_ff"."""
        return {
            f"{name}.{key}": getattr(table, key)
            for name, table in vars(self).items()
            for key in dir(table)
            if not key.startswith("_")
        }

    def to_toml(self) -> str:
        """A file that `read` accepts."""
        return "".join(f"{name} = {json.dumps(value)}\n" for name, value in self.values().items())

    def read(self, path: Path) -> None:
        """Takes the settings that a TOML file has."""
        try:
            document = tomllib.loads(read_text(path))
        except tomllib.TOMLDecodeError as error:
            raise ValueError(f"{path} is not valid TOML: {error}") from None
        for name, entry in document.items():
            if not isinstance(entry, dict):
                self._set(str(path), name, entry)
            elif name not in vars(self):
                raise ValueError(f"{path}: there is no [{name}]. {suggestion(name, vars(self))}")
            else:
                for key, value in entry.items():
                    self._set(str(path), f"{name}.{key}", value)

    def apply(self, options: argparse.Namespace) -> None:
        """Takes the configuration file, and then each `--set`."""
        if options.config is not None:
            self.read(options.config)
        for assignment in options.set:
            name, _, text = (part.strip() for part in assignment.partition("="))
            try:
                value = tomllib.loads(f"value = {text}")["value"]
            except tomllib.TOMLDecodeError:
                value = text  # The shell has taken the quotes.
            self._set("--set", name, value)

    def _set(self, source: str, name: str, value: object) -> None:
        values = self.values()
        if name not in values:
            # By the key alone, since it may stand in the wrong table.
            tables = {full.partition(".")[2]: full for full in values}
            hint = suggestion(name.rpartition(".")[2], tables, tables.__getitem__)
            raise ValueError(f"{source}: there is no setting {name}. {hint}")
        kind = type(values[name])
        if kind is list and isinstance(value, str):
            value = [value]
        if kind is int and isinstance(value, float) and value.is_integer():
            value = int(value)
        table, _, key = name.partition(".")
        try:
            if isinstance(value, bool):
                raise TypeError
            setattr(getattr(self, table), key, value)
        except TypeError:
            raise ValueError(f"{source}: {name} is {value!r}, but must be {KINDS[kind]}") from None


def add_set_option(parser: argparse.ArgumentParser) -> None:
    """Adds `--set`, for `Settings.apply`."""
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a setting, such as training.steps=200; it overrides the file",
    )


def add_mesh_options(parser: argparse.ArgumentParser, layout: str | None) -> None:
    """Adds `--mesh-shape` and `--layout`."""
    parser.add_argument(
        "--mesh-shape",
        type=lambda text: integer(text) if text.isdecimal() else text,
        help="such as rows:2,cols:4, or a number of processors (default: one per rank)",
    )
    parser.add_argument(
        "--layout",
        type=_checked_layout,
        default=layout,
        help="such as batch:rows,d_ff:cols (default: chosen for you)",
    )


def mesh_shape_of(options: argparse.Namespace) -> str | int:
    """A number of processors if the layout is searched for. Otherwise they lie along "all"."""
    given: str | int = el.rank_count() if options.mesh_shape is None else options.mesh_shape
    if isinstance(given, str) or "auto" in _split_names(options.layout):
        return given
    return f"all:{given}"


def _split_names(layout: str) -> list[str]:
    return [rule.partition(":")[0].strip() for rule in re.split("[,;]", layout)]


def _checked_layout(layout: str) -> str:
    """Refuses a rule for a name that no model has, which would silently split nothing."""
    for name in _split_names(layout):
        if name not in ("", *SPLITTABLE):
            hint = suggestion(name, SPLITTABLE)
            raise argparse.ArgumentTypeError(f"there is no dimension {name}. {hint}")
    return layout
