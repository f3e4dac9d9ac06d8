"""Reading what people type and save."""

import argparse
import difflib
import unicodedata
from collections.abc import Callable, Iterable
from pathlib import Path


def suggestion(word: str, choices: Iterable[str], spell: Callable[[str], str] = str) -> str:
    """A sentence with the nearest of `choices` to a wrong word, or else with all of them."""
    choices = list(choices)
    nearest = difflib.get_close_matches(word.lower(), choices, n=1)
    if nearest:
        return f"Did you mean {spell(nearest[0])}?"
    return f"The choices are {', '.join(map(spell, choices))}."


def integer(text: str) -> int:
    """The type of an option that the library takes as a 32-bit integer."""
    if abs(number := int(text)) >= 2**31:
        raise argparse.ArgumentTypeError(f"{text} is too large")
    return number


def add_encoding_option(parser: argparse.ArgumentParser) -> None:
    """Adds `--encoding`, for `read_text`."""
    parser.add_argument("--encoding", default="utf-8", help="of the text files (default: utf-8)")


def normalized(text: str) -> str:
    """`text` with one spelling for each accented letter, and no byte-order marks."""
    return unicodedata.normalize("NFC", text.replace("\ufeff", ""))


def read_text(path: Path, encoding: str | None = None) -> str:
    """A file's text, whose lines end in a line feed. Without an `encoding` it must be UTF-8."""
    advice = "Save it as UTF-8"
    if encoding is not None:
        advice += ", or name its encoding, as in --encoding utf-16 or --encoding cp1252"
    try:
        text = path.read_text(encoding=encoding or "utf-8")
    except LookupError:
        raise ValueError(f"{encoding} is not a text encoding") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{path}, line {line}: not {error.encoding} text. {advice}.") from None
    if "\0" in text:
        raise ValueError(f"{path} has null characters, which no text has. {advice}.")
    text = normalized(text)
    return text if text.endswith("\n") or not text else text + "\n"
