from typing import NamedTuple


class Dimension(NamedTuple):
    """A named axis of a tensor or a mesh."""

    name: str
    """What operations and layout rules match it by."""
    size: int
    """The number of its entries."""
