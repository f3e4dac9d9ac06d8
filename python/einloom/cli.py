"""The `einloom` command. Each function in COMMANDS declares one subcommand."""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import einloom as el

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


COMMANDS: list[Callable[[argparse.ArgumentParser], Run]] = [measure]


def main(arguments: Sequence[str] | None = None) -> None:
    """Runs the subcommand that `arguments`, or else the command line, names."""
    parser = argparse.ArgumentParser(prog="einloom", description=el.__doc__)
    subcommands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in COMMANDS:
        name = command.__name__.replace("_", "-")
        own = subcommands.add_parser(name, help=command.__doc__, description=command.__doc__)
        own.set_defaults(run=command(own))
    options = parser.parse_args(arguments)
    try:
        options.run(options)
    except (OSError, ValueError, MemoryError) as error:
        sys.exit(f"einloom: {error}")
