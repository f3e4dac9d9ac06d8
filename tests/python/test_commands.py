"""`einloom train`, `generate` and `plan`, on a tiny model."""

import io
import json
import os
import subprocess
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from einloom.cli import main
from test_mpi import launch, needs_mpi

import einloom as el

LINE = "The café sells crêpes and tea.\n"
CONFIG = """[model]
length = 16
d_model = 32
num_layers = 1
num_heads = 2
key_value_size = 8
d_ff = 32

[training]
steps = 20
batch_size = 8
learning_rate = 0.02
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my text.txt").write_text(LINE * 60, encoding="utf-8")
    Path("my model.toml").write_text(CONFIG, encoding="utf-8")


def command(output, *settings):
    sets = [word for setting in settings for word in ("--set", setting)]
    return ["train", "my text.txt", "-c", "my model.toml", "-o", output, *sets]


def metrics(folder, key):
    lines = map(json.loads, Path(folder, "metrics.jsonl").read_text().splitlines())
    return {line["step"]: line[key] for line in lines if key in line}


def test_a_trained_model_recites_its_text_beyond_its_length(capsys):
    main(command("a run", "training.steps=200"))
    assert metrics("a run", "held_out")[200] < 0.6
    capsys.readouterr()
    for options in ["--temperature", "0"], ["--beam-size", "2", "--mesh-shape", "2"]:
        main(["generate", "a run", "The café", "-n", str(2 * len(LINE.encode()) - 9), *options])
        assert capsys.readouterr().out == 2 * LINE + "\n"


def test_generating_for_a_terminal_that_lacks_a_character(monkeypatch):
    main(command("run", "training.steps=1"))
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding="ascii"))
    main(["generate", "run", "café", "-n", "0"])
    assert sys.stdout.buffer.getvalue() == b"caf\\xe9\n"


def test_a_closed_pipe_ends_a_command_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    words = [sys.executable, "-m", "einloom", "plan", "my model.toml"]
    with open(writer, "wb") as pipe:
        ended = subprocess.run(words, stdout=pipe, stderr=subprocess.PIPE)
    assert (ended.returncode, ended.stderr) == (1, b"")


def test_a_resumed_run_ends_as_an_unbroken_one():
    main(command("whole", "training.dropout_rate=0.1"))
    main([*command("broken", "training.dropout_rate=0.1"), "--stop-at", "10"])
    with open("broken/metrics.jsonl", "a") as killed:
        killed.write('{"step": 20, "loss": 9}\n{"step": 3')
    main(["train", "my text.txt", "-o", "broken"])
    assert metrics("broken", "loss") == metrics("whole", "loss")
    np.testing.assert_equal(el.load_safetensors("broken"), el.load_safetensors("whole"))

    with pytest.raises(SystemExit, match=r"model\.d_ff = 32, not 64"):
        main(command("whole", "model.d_ff=64"))
    Path("my text.txt").write_text(LINE * 61, encoding="utf-8")
    with pytest.raises(SystemExit, match="other text"):
        main(command("whole"))


def test_resuming_keeps_the_metrics_that_others_added():
    main([*command("run", "training.steps=2"), "--stop-at", "1"])
    foreign = '{"note": "lunch"}\n{"step": "last"}\n{no json}\n'
    with open("run/metrics.jsonl", "a") as metrics:
        metrics.write(foreign)
    main(["train", "my text.txt", "-o", "run"])
    assert foreign + '{"step": 2,' in Path("run/metrics.jsonl").read_text()


def test_a_new_run_overwrites_no_file_of_the_user():
    Path("settings.toml").write_text(CONFIG)
    with pytest.raises(SystemExit, match=r"would overwrite settings\.toml"):
        main(["train", "my text.txt", "-c", "settings.toml", "-o", "."])
    assert Path("settings.toml").read_text() == CONFIG
    main([*command("run"), "--stop-at", "0"])  # It leaves settings, but no checkpoint.
    main(command("run", "training.steps=1"))


def test_a_number_of_processors_with_a_layout_lie_along_all(capsys):
    mesh = ["--mesh-shape", "2", "--layout", "batch:all"]
    main([*command("run", "training.steps=1"), *mesh])
    assert "Mesh Shape[all=2], layout batch:all" in capsys.readouterr().out
    main(["plan", "my model.toml", *mesh])
    assert 'Mesh (all:2), layout "batch:all"' in capsys.readouterr().out


def test_unusable_prompts_and_numbers_are_explained(capsys):
    Path("blank.txt").write_text(" \n")
    for words, message in (["-f", "blank.txt"], "no prompts"), (["caf\udce9"], "is not .* text"):
        with pytest.raises(SystemExit, match=message):
            main(["generate", "run", *words])
    with pytest.raises(SystemExit):
        main(["generate", "run", "-n", "9" * 20])
    assert "too large" in capsys.readouterr().err


@needs_mpi
def test_two_ranks_train_as_one():
    main(command("one"))
    job = launch(2, [sys.executable, "-m", "einloom", *command("two"), "--stop-at", "10"])
    assert job.returncode == 0, job.stdout
    assert job.stdout.count("Saved two") == 1
    main(command("two"))
    assert metrics("two", "loss") == pytest.approx(metrics("one", "loss"), rel=1e-3)


def test_files_as_people_save_them():
    main(command("plain"))
    saved = unicodedata.normalize("NFD", LINE * 60).removesuffix("\n")
    Path("my text.txt").write_text(saved, encoding="utf-8-sig", newline="\r\n")
    Path("my model.toml").write_text("# Modèle\n" + CONFIG, encoding="utf-8-sig", newline="\r\n")
    main(command("windows"))
    assert metrics("windows", "loss") == metrics("plain", "loss")
    for encoding in "utf-16", "cp1252":
        Path("my text.txt").write_text(LINE * 60, encoding=encoding)
        with pytest.raises(SystemExit, match=r"my text\.txt, line 1: .* --encoding"):
            main(command(encoding))
        main([*command(encoding), "--encoding", encoding])
        assert metrics(encoding, "loss") == metrics("plain", "loss")


@pytest.mark.parametrize(
    "settings",
    [
        ["model.attention=talking_heads", "model.positions=relative"],
        ["model.attention=local", "model.radius=4", "model.positions=learned"],
        ["model.num_experts=2", "model.activation=relu", "training.optimizer=adafactor"],
        ["training.dtype=bfloat16"],
    ],
)
def test_other_models_learn_and_generate(settings, capsys):
    main(command("run", "training.steps=40", *settings))
    losses = metrics("run", "loss")
    assert losses[40] < 0.7 * losses[10]
    capsys.readouterr()
    main(["generate", "run", "The", "-n", "4", "--top-k", "2"])
    assert len(capsys.readouterr().out) > len("The\n")


def test_held_out_text_is_counted_once_and_never_trained_on():
    data = el.models.TextData(["a" * 90 + "0123456789", "b" * 27 + "xyz"], 0.1, 3, 4)
    held_out = np.concatenate(data.held_out_batches(1000))
    assert held_out.astype(np.uint8).tobytes() == b"0123456789xyz".ljust(24, b"\0")
    assert np.count_nonzero(data.held_out_batches(8)) == 8
    seen = np.unique([data.training_batch(0, step) for step in range(100)])
    assert seen.tolist() == list(b"ab")


def test_plan_explains_a_mesh(capsys):
    main(["plan", "my model.toml", "--mesh-shape=rows:2,cols:2", "--layout=d_ff:cols", "--all"])
    explanation = capsys.readouterr().out
    assert "21,600 parameters" in explanation
    assert "d_ff over cols" in explanation
    main(["plan", "--mesh-shape", "4"])
    explanation = capsys.readouterr().out
    assert "all-reduce" in explanation
    assert "more lines, with --all" in explanation


def test_plan_takes_a_machine_and_writes_a_page(capsys):
    Path("slow.json").write_text('{"flops": 1}')
    main(["plan", "my model.toml", "--machine", "slow.json", "--html", "plan.html"])
    explanation = capsys.readouterr().out
    assert float(explanation.split("Predicted time: ")[1].split(" s ")[0]) > 21_600
    assert "Plan for 1 processor" in Path("plan.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("[model]\nnum_layer = 2", "Did you mean model.num_layers?"),
        ("[model]\nsteps = 2", "Did you mean training.steps?"),
        ("D_Model = 2", "Did you mean model.d_model?"),
        ("[train]\nsteps = 2", "Did you mean training?"),
        ("[model]\nd_ff = 2.5", "model.d_ff is 2.5, but must be a whole number"),
        ("[model]\nd_ff = true", "must be a whole number"),
        ("[model]\nd_ff = -1", "d_ff is -1"),
        ("[training]\nlearning_rate = 0,1", "not valid TOML"),
        ("[training]\nlearning_rate = nan", "learning_rate is nan"),
        ("[training]\noptimizer = 'adam'", '"adamw", "adafactor"'),
        ("[model]\nlength = 4096", "fewer than the model's length"),
    ],
)
def test_bad_settings_are_explained(toml, message):
    Path("my model.toml").write_text(toml)
    with pytest.raises(SystemExit) as refusal:
        main(command("run"))
    assert message in str(refusal.value)
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("words", "nearest"),
    [
        (["trian"], "train"),
        (["train", "a", "--ouput=b"], "--output"),
        (["plan", "-set"], "--set"),
        (["plan", "--layout", "auto,bach:rows"], "batch"),
    ],
)
def test_a_misspelt_word_gets_the_nearest(words, nearest, capsys):
    with pytest.raises(SystemExit):
        main(words)
    assert f"Did you mean {nearest}?" in capsys.readouterr().err
