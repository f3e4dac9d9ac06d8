"""Named tensor programs split over a mesh of processors, and a fast einsum."""

import sys as _sys

from einloom import test_utils as test_utils
from einloom._core import *  # noqa: F403
from einloom._core import auto as auto
from einloom._core import initializers as initializers
from einloom._core import layers as layers
from einloom._core import learning_rate_schedules as learning_rate_schedules
from einloom._core import models as models
from einloom._core import optimize as optimize
from einloom._core import transformer as transformer
from einloom._dimension import Dimension as Dimension
from einloom._explanation import Explanation as Explanation

# So that `import einloom.layers` works, as `einloom.layers` does.
for _module in (auto, initializers, layers, learning_rate_schedules, models, optimize, transformer):
    _sys.modules[_module.__name__.replace("._core", "")] = _module
