"""Starts the functions of mpi_programs.py on real ranks."""

import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from gpu_tools import needs_gpu
from safetensors.numpy import load_file
from trainer import Trainer

import einloom as el

PROGRAMS = Path(__file__).with_name("mpi_programs.py")
BUILT_TESTS = Path(__file__).parents[2] / "build/tests"
LAUNCHER = os.environ.get("EINLOOM_TEST_MPIRUN", "mpirun")
KILL_COUNT = int(os.environ.get("EINLOOM_TEST_MPI_KILLS", "1"))
OPEN_MPI_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": "0",
    # Looking for network cards takes a second.
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
}

needs_mpi = pytest.mark.skipif(not shutil.which(LAUNCHER), reason="MPI is not installed")


def launch(ranks, command, prefix=(), options=(), **environment):
    # Launchers that start together would race to make the same session directory.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as session:
        return subprocess.run(
            ["timeout", "300", *prefix, LAUNCHER, *options, "-n", str(ranks), *command],
            env=os.environ | OPEN_MPI_SETTINGS | {"TMPDIR": session} | environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )


def start(ranks, folder, names, **options):
    return launch(ranks, [sys.executable, PROGRAMS, folder, *names.split()], **options)


def succeed(ranks, folder, names, **options):
    job = start(ranks, folder, names, **options)
    assert job.returncode == 0, job.stdout
    return job.stdout


def python(code, **environment):
    return subprocess.run(
        [sys.executable, "-c", "import einloom as el\n" + code],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )


@needs_mpi
@pytest.mark.parametrize("ranks", [2, 3, 4])
def test_ranks_never_change_a_result(ranks, tmp_path):
    names = "random_graphs operations sums_in_every_type training local_parts several_meshes"
    succeed(ranks, tmp_path, names + " lone_work communicators_of_mpi4py")


@needs_mpi
@pytest.mark.parametrize("ranks", [1, 2, 3, 4])
def test_fourier_transforms_match_numpy(ranks, tmp_path):
    succeed(ranks, tmp_path, "fourier_transforms")


@needs_mpi
def test_messages_beyond_the_limit_on_counts(tmp_path):
    names = "random_graphs sums_in_every_type"
    succeed(3, tmp_path, names, EINLOOM_MPI_MAX_BYTES="20", EINLOOM_TEST_MPI_GRAPHS="5")


@needs_mpi
def test_every_rank_can_catch_an_error_and_go_on(tmp_path):
    names = "different_graphs different_settings failed_calls_change_nothing"
    names += " one_rank_fails_with_files one_rank_fails_to_initialize_its_own_copy"
    succeed(3, tmp_path, names)


@needs_mpi
def test_checkpoints_move_between_numbers_of_ranks(tmp_path):
    succeed(4, tmp_path, "no_rank_holds_a_whole_variable save_and_resume")
    succeed(2, tmp_path, "restore_on_other_ranks gradients_are_bucketed_and_overlap_compute")
    assert len(list(tmp_path.glob("checkpoint/*.safetensors"))) == 4

    trainer = Trainer()
    trainer.runtime.restore(tmp_path / "checkpoint")
    expected = {v.name: w for v, w in zip(trainer.variables, trainer.weights(), strict=True)}
    np.testing.assert_equal(load_file(tmp_path / "model.safetensors"), expected)


@needs_mpi
def test_a_fault_on_one_rank_ends_them_all(tmp_path):
    def check(name, message):
        folder = tmp_path / name
        folder.mkdir()
        job = start(3, folder, name)
        assert job.returncode != 0 and message in job.stdout, job.stdout
        assert time.time() - float((folder / "time").read_text()) < 10, name

    faults = {
        "exception_in_a_call_that_the_others_never_finish": "the cause",
        "exception": "the cause",
        "exception_beside_mpi4py_while_the_others_sleep": "the cause",
        "kill": "",
        "early_exit": "rank 2 has exited",
    }
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(check, faults, faults.values()))


@needs_mpi
@needs_gpu
def test_a_rank_without_room_for_a_transfer_through_the_host_ends_the_job(tmp_path):
    job = start(2, tmp_path, "no_room_for_a_transfer_between_gpus")
    assert job.returncode != 0 and "for a transfer between GPUs" in job.stdout, job.stdout


@needs_mpi
@pytest.mark.parametrize("seed", range(KILL_COUNT))
def test_a_rank_that_is_killed_during_a_save_leaves_a_whole_checkpoint(seed, tmp_path):
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(
            start, 2, tmp_path, "save_for_ever", OMPI_MCA_odls_base_sigkill_timeout="0"
        )
        while not (tmp_path / "checkpoint/einloom-checkpoint.json").exists():
            assert not job.done(), job.result().stdout
            time.sleep(0.01)
        time.sleep(random.Random(seed).uniform(0, 0.1))
        os.kill(int((tmp_path / f"pid{seed % 2}").read_text()), signal.SIGKILL)
    counter = el.load_safetensors(tmp_path / "checkpoint")["counter"]
    assert counter.shape == (100000,) and (counter == counter[0]).all()


@pytest.fixture
def two_hosts():
    """The commands that enter two network namespaces, which have a cable between them."""
    if not shutil.which("ip") or subprocess.run(["unshare", "--net", "--uts", "true"]).returncode:
        pytest.skip("network namespaces can't be made here")
    with ExitStack() as stack:
        holders = []
        for number in (1, 2):
            script = f"hostname host{number}; ip link set lo up; echo; read _"
            command = ["unshare", "--net", "--uts", "sh", "-c", script]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            holders.append(stack.enter_context(subprocess.Popen(command, **pipes)))
            holders[-1].stdout.readline()
        hosts = [["nsenter", "--net", "--uts", f"--target={holder.pid}"] for holder in holders]
        cable = f"ip link add cable type veth peer name cable netns {holders[1].pid}"
        if subprocess.run([*hosts[0], *cable.split()]).returncode:
            pytest.skip("this kernel has no virtual cables")
        for number, host in enumerate(hosts, 1):
            script = f"ip address add 10.0.0.{number}/24 dev cable && ip link set cable up"
            subprocess.run([*host, "sh", "-c", script], check=True)
        yield hosts


@needs_mpi
def test_two_hosts_send_the_predicted_bytes_over_tcp(two_hosts, tmp_path):
    if "Open MPI" not in subprocess.check_output([LAUNCHER, "--version"], text=True):
        pytest.skip("the options for remote hosts are Open MPI's")
    shell = tmp_path / "remote_shell"
    shell.write_text(f'#!/bin/sh\nshift\nexec {" ".join(two_hosts[1])} sh -c "$*"\n')
    shell.chmod(0o755)
    options = ["--host", "10.0.0.1,10.0.0.2", "--map-by", "node", "--mca", "plm_rsh_agent", shell]
    output = succeed(
        2, tmp_path, "report_bytes", prefix=two_hosts[0], options=options, OMPI_MCA_btl="self,tcp"
    )
    predicted = int(output.split("predicted")[1].split()[0])
    table = subprocess.check_output([*two_hosts[0], "cat", "/proc/net/dev"], text=True)
    counters = table.split("cable:")[1].split()
    # The cable also carries the packets' headers and the launcher's messages.
    assert predicted <= int(counters[0]) + int(counters[8]) < 1.05 * predicted


@needs_mpi
def test_a_communicator_from_cpp():
    job = launch(4, [BUILT_TESTS / "own_communicator"])
    assert job.returncode == 0, job.stdout


@needs_mpi
def test_a_build_without_mpi_says_so():
    assert subprocess.check_output([BUILT_TESTS / "without_mpi"], text=True) == "running\n"
    job = launch(2, [BUILT_TESTS / "without_mpi"], OMPI_MCA_odls_base_sigkill_timeout="0")
    assert job.returncode != 0 and "built without MPI" in job.stdout and "running" not in job.stdout


@needs_mpi
def test_the_launcher_of_another_mpi_is_refused():
    job = python("el.rank()", **OPEN_MPI_SETTINGS, SLURM_STEP_NUM_TASKS="2")
    assert job.returncode != 0 and "finds only this one" in job.stderr


@pytest.mark.parametrize(
    "environment", [{"SLURM_NTASKS": "4"}, {"PMI_SIZE": "4", "EINLOOM_MPI": "0"}, {"PMI_SIZE": "1"}]
)
def test_without_a_launcher_mpi_is_not_even_loaded(environment):
    code = "el.Runtime(el.Graph(), 'x:2').run([])\n"
    code += "print(el.rank(), el.rank_count(), 'libmpi' in open('/proc/self/maps').read())"
    assert python(code, **environment).stdout == "0 1 False\n"
