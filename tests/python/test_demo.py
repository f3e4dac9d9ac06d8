import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
DEMO = ROOT / "examples/fashion_mnist.py"
DATA = Path("/usr/share/datasets/fashion-mnist")

pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="needs dataset-fashion-mnist")


def test_five_layouts_give_the_same_losses():
    demo = runpy.run_path(DEMO)
    images, labels = demo["load"](DATA, "train")
    batches = np.arange(2000).reshape(20, -1)

    def losses(mesh_shape, layout):
        step, _ = demo["build"](mesh_shape, layout)
        return [step(images=images[i], labels=labels[i])[0] for i in batches]

    unsplit = losses(None, None)
    assert unsplit[-1] < unsplit[0] / 2
    for mesh_shape, layout in [
        ("all:4", "batch:all"),
        ("all:4", "hidden:all"),
        ("rows:2,cols:2", "batch:rows,hidden:cols"),
        ("all:3", "batch:all"),
        ("all:3", "hidden:all"),
    ]:
        np.testing.assert_allclose(losses(mesh_shape, layout), unsplit, rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    "command",
    [[sys.executable, DEMO, "--epochs", "1"], [ROOT / "build/examples/fashion_mnist", "1"]],
)
def test_one_epoch_learns(command):
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert float(printed.split("accuracy ")[-1].rstrip("%\n")) > 80
