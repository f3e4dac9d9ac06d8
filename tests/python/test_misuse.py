"""Nothing that Python code does may crash or hang the interpreter."""

import subprocess
import sys
from pathlib import Path

import misuse_programs
import pytest

HERE = Path(__file__).parent


def succeed(folder, script, *arguments):
    command = [sys.executable, "-W", "ignore", HERE / script, *arguments]
    job = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    assert job.returncode == 0, job.stdout + job.stderr
    return job.stdout


@pytest.mark.parametrize("name", misuse_programs.PROGRAMS)
def test_the_interpreter_survives(name, tmp_path):
    succeed(tmp_path, "misuse_programs.py", name)


def test_a_sample_of_wrong_arguments(tmp_path):
    calls = succeed(tmp_path, "misuse_sweep.py", "--share=0.2", "--seconds=30").split()[0]
    assert int(calls) > 4000
