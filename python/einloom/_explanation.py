"""The result of `explain`."""

from typing import Any


class Explanation(str):
    """A program's plan, as text. Jupyter shows it as a page, whose source is `html`."""

    html: str
    """One page that needs no other file."""
    seconds: float
    """The predicted time of a call."""
    flops: float
    """Of the busiest processor."""
    received_bytes: float
    """What the busiest processor receives from the others in a call."""
    peak_bytes: int
    """`variable_bytes` and `arena_bytes` together."""
    variable_bytes: int
    """This process's part of the variables that the program uses."""
    arena_bytes: int
    """The block that holds this process's temporary tensors."""

    def _repr_html_(self) -> str:
        return self.html

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))
