from typing import NamedTuple


class Dimension(NamedTuple):
    """A named axis of a tensor or a mesh."""

    name: str
    size: int
