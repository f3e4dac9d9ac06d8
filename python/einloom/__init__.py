"""Named tensor programs split over a mesh of processors, and a fast einsum."""

from einloom._core import *  # noqa: F403
