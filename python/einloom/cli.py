"""The `einloom` command. Each function in COMMANDS declares one subcommand."""

import argparse
import io
import os
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import einloom as el
from einloom.commands.generation import generate
from einloom.commands.text import suggestion
from einloom.commands.training import plan, train

Run = Callable[[argparse.Namespace], None]


def measure(parser: argparse.ArgumentParser) -> Run:
    """Measure this machine for the layout search; under mpirun, the link between ranks too."""
    parser.add_argument("-o", "--output", type=Path, help="the file to write (default: print)")

    def run(options: argparse.Namespace) -> None:
        description = el.auto.Machine.measure().to_json()
        if el.rank() > 0:
            return
        if options.output is None:
            print(description)
        else:
            options.output.write_text(description + "\n", encoding="utf-8")

    return run


COMMANDS: list[Callable[[argparse.ArgumentParser], Run]] = [train, generate, plan, measure]


def main(arguments: Sequence[str] | None = None) -> None:
    """Runs the subcommand that `arguments`, or else the command line, names."""
    parser = argparse.ArgumentParser(prog="einloom", description=el.__doc__)
    subcommands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in COMMANDS:
        name = command.__name__.replace("_", "-")
        own = subcommands.add_parser(
            name, help=command.__doc__, description=command.__doc__, allow_abbrev=False
        )
        own.set_defaults(run=command(own))
    words = list(sys.argv[1:] if arguments is None else arguments)
    if not words or words[0].startswith("-"):
        parser.parse_args(words[:1])  # It exits, with the help or the usage.
    if words[0] not in subcommands.choices:
        parser.error(f"there is no command {words[0]}. {suggestion(words[0], subcommands.choices)}")
    own = subcommands.choices[words[0]]
    options, unknown = own.parse_known_intermixed_args(words[1:])
    if unknown:
        word = unknown[0].partition("=")[0]
        known = dict.fromkeys(re.findall(r"--[a-z][a-z-]*", own.format_help()))
        own.error(f"there is no option {word}. {suggestion(word, known)}")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A model may write any character.
    try:
        options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:
        # A reader such as `head` has seen enough. Python would flush again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except (OSError, ValueError, MemoryError, ModuleNotFoundError) as error:
        sys.exit(f"einloom: {error}")
