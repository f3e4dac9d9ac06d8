"""Runs the manual's examples, page by page and in order, and checks what it refers to.

The Python examples of a page share their names. An example whose first line is a comment with a
file's name is saved as that file instead, for the shell examples after it to use.
"""

import functools
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from test_mpi import OPEN_MPI_SETTINGS

import einloom as el

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
FILE_NAME = re.compile(r"(?:#!.*\n)?(?:#|//) ([\w-]+\.\w+)\n")
# These install software, download models, measure speed, or would start the tests again.
NOT_RUN = re.compile(r"\b(make|pip|conda|apt-get|bench/\S+|scripts/\S+|google\S*/\S+)(\s|$)")
STAND_INS = {
    "python": f'exec "{sys.executable}" "$@"',
    "einloom": '[[ $1 != train ]] || set -- "$@" --stop-at 2\nexec python -m einloom "$@"',
    "bible": f'cat "{ROOT}/LICENSE"',
    "sbatch": 'exec bash "$@"',
    "srun": 'while [[ $1 == -* ]]; do shift; done\nexec mpirun -n 2 "$@"',
}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """Runs commands in a new folder that has the checkout's examples, and can install its build."""
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT / "examples")
    Path("build").mkdir()
    Path("build/cmake_install.cmake").symlink_to(ROOT / "build/cmake_install.cmake")
    Path("bin").mkdir()
    for name, script in STAND_INS.items():
        Path("bin", name).write_text(f"#!/usr/bin/env bash\n{script}\n")
        Path("bin", name).chmod(0o755)
    environment = os.environ | OPEN_MPI_SETTINGS | {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}

    def run(commands):
        if re.search(r"\b(mpirun|sbatch)\b", commands) and not shutil.which("mpirun"):
            pytest.skip("MPI is not installed")
        done = subprocess.run(
            ["timeout", "900", "bash", "-ec", commands],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, commands + done.stdout + done.stderr

    return run


@each_page
def test_examples_run(page, shell):
    names = {}
    for language, example in BLOCK.findall(page.read_text(encoding="utf-8")):
        if named := FILE_NAME.match(example):
            Path(named[1]).write_text(example, encoding="utf-8")
        elif language == "python":
            exec(compile(example, str(page), "exec"), names)
        elif language == "sh" and not NOT_RUN.search(example):
            shell(example)
        else:
            assert language != "cpp", "Name its file in a first comment, and build it in a sh block"


@each_page
def test_links_and_names_lead_somewhere(page):
    text = BLOCK.sub("", page.read_text(encoding="utf-8"))
    for path, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)(?:#([^)]+))?\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings]
    for name in re.findall(r"`el\.(\w+(?:\.\w+)*)", text):
        functools.reduce(getattr, name.split("."), el)


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\((docs/\w+\.md)\)", PAGES[0].read_text("utf-8"), re.MULTILINE)
    assert sorted(ROOT / path for path in listed) == PAGES[1:]


def test_the_api_reference_is_current_and_has_every_name():
    script = runpy.run_path(ROOT / "scripts/api_reference.py")
    reference = script["page"]()  # It refuses a name without a docstring.
    is_current = (ROOT / "docs/api.md").read_text(encoding="utf-8") == reference
    assert is_current, "Run `make docs`"
    for name in script["SOURCES"].keys() - {"einloom.pretrained", "einloom.test_utils"}:
        section = reference.split(f"\n## {name}\n")[1].split("\n## ")[0]
        for member, value in vars(sys.modules[name]).items():
            if not member.startswith("_") and not isinstance(value, type(el)):
                assert re.search(rf"^(\| `|### ){member}\b", section, re.MULTILINE), member


def test_the_porting_guide_places_every_name_of_mesh_tensorflow():
    lines = Path(__file__).with_name("mesh_tensorflow_names.txt").read_text().splitlines()
    theirs = {words[0]: sorted(words[1:]) for words in map(str.split, lines) if words[0] != "#"}
    guide = (ROOT / "docs/porting.md").read_text(encoding="utf-8")
    placed = {}
    for section in guide.split("\n### ")[1:]:
        module, *ours = re.findall(r"`([\w.]+)`", section.partition("\n")[0])
        target = sys.modules[ours[0]] if ours else None
        for status, cell in re.findall(r"^\| (Same|Renamed|Absent) \|([^|]*)", section, re.M):
            for name in re.findall(r"`(\w+)`", cell):
                assert hasattr(target, name) == (status == "Same"), f"{module}.{name}"
                placed.setdefault(module, []).append(name)
    assert {module: sorted(names) for module, names in placed.items()} == theirs
