"""`einloom train` and `einloom plan`."""

import argparse
import itertools
import math
import sys
import time
from collections.abc import Callable
from pathlib import Path

from tqdm import tqdm

import einloom as el
from einloom.commands.run_folder import RunFolder
from einloom.commands.settings import Settings, add_mesh_options, add_set_option, mesh_shape_of
from einloom.commands.text import add_encoding_option, integer, read_text

LOG_EVERY = 10  # Steps; a line of metrics has their mean loss.
PLAN_LINES = 6  # Of each list in a plan; a large model has thousands.
INTERRUPTED = 130  # The shell's exit status for Ctrl-C.


def train(parser: argparse.ArgumentParser) -> Callable[[argparse.Namespace], None]:
    """Train a language model on text files, or resume the run in the output folder."""
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="the text")
    parser.add_argument("-c", "--config", type=Path, help="a TOML file of settings")
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("run"), help="the run's folder (default: run)"
    )
    add_set_option(parser)
    parser.add_argument("--stop-at", type=integer, metavar="STEP", help="save and stop early")
    add_encoding_option(parser)
    add_mesh_options(parser, "auto")
    return lambda options: _Trainer(options).run(options.stop_at)


def plan(parser: argparse.ArgumentParser) -> Callable[[argparse.Namespace], None]:
    """Explain a training step on a mesh, without running it."""
    parser.add_argument("config", nargs="?", type=Path, help="a TOML file of settings")
    add_set_option(parser)
    add_mesh_options(parser, "auto")
    add = parser.add_argument
    add("--machine", type=Path, metavar="FILE", help="a JSON description of the hardware")
    add(
        "--other-layouts", type=integer, default=3, metavar="N", help="to compare with (default: 3)"
    )
    add("--all", action="store_true", help="list every variable and collective")
    add("--html", type=Path, metavar="FILE", help="also write the plan as a page")

    def run(options: argparse.Namespace) -> None:
        settings = Settings()
        settings.apply(options)
        graph, step = _build(settings)
        mesh_shape: el.Shape | str | int = mesh_shape_of(options)
        layout = options.layout
        shared = {"outputs": [step.loss], "updates": step.updates, "machine": options.machine}
        if isinstance(mesh_shape, int):
            layout, mesh_shape = el.auto.layout_and_mesh_shape(
                graph, mesh_shape, objective="time", pinned=layout, **shared
            )
        explanation = el.auto.explain(
            graph, mesh_shape, layout, other_layouts=options.other_layouts, **shared
        )
        _say(f"{_size(graph)}\n{explanation if options.all else _shortened(explanation)}")
        if options.html is not None and el.rank() == 0:
            options.html.write_text(explanation.html, encoding="utf-8")

    return run


def _shortened(explanation: str) -> str:
    lines = []
    for is_list, run in itertools.groupby(explanation.splitlines(), lambda line: line[0] == " "):
        entries = list(run)
        if is_list and len(entries) > PLAN_LINES + 1:
            entries[PLAN_LINES:] = [f"  and {len(entries) - PLAN_LINES} more lines, with --all"]
        lines += entries
    return "\n".join(lines)


def _build(settings: Settings) -> tuple[el.Graph, el.models.TrainingStep]:
    graph = el.Graph()
    model = el.models.ByteModel(el.Mesh(graph, "mesh"), settings.model)
    return graph, model.training_step(settings.training)


def _size(graph: el.Graph) -> str:
    return f"{sum(variable.size for variable in graph.trainable_variables):,} parameters"


def _say(line: str) -> None:
    if el.rank() == 0:
        tqdm.write(line)
        sys.stdout.flush()


class _Trainer:
    def __init__(self, options: argparse.Namespace) -> None:
        self.folder = RunFolder(options.output)
        settings = self.folder.settings()
        settings.apply(options)
        self.config = config = settings.training
        for path in options.files:
            if path.suffix == ".toml":
                raise ValueError(f"{path} would be text to train on. Put --config before it.")
        texts = [read_text(path, options.encoding) for path in options.files]
        if "" in texts:
            raise ValueError(f"{options.files[texts.index('')]} is empty")
        if self.folder.has_checkpoint:
            self.folder.expect_same_run(settings, texts)
        else:
            self.folder.expect_no_foreign_files()

        graph, tensors = _build(settings)
        self.data = el.models.TextData(
            texts, config.held_out, config.batch_size, settings.model.length
        )
        self.held_out = self.data.held_out_batches(config.evaluation_bytes)
        self.runtime = el.Runtime(graph, mesh_shape_of(options), options.layout, seed=config.seed)
        self.learn = self.runtime.compile([tensors.loss, tensors.learning_rate], tensors.updates)
        self.measure = self.runtime.compile([tensors.bits, tensors.bytes])
        if self.folder.has_checkpoint:
            self.runtime.restore(self.folder.path)
        self.first = int(self.runtime.run([tensors.step])[0])
        self.folder.start(settings, texts, self.first)

        sizes = f"{self.data.training_bytes:,} bytes to train on, {self.data.held_out_bytes:,}"
        _say(f"{_size(graph)}; {sizes} held out")
        if self.runtime.mesh_shape.size > 1:
            _say(f"Mesh {self.runtime.mesh_shape}, layout {self.runtime.layout}")
        if self.first > 0:
            _say(f"Resuming {self.folder.path} at step {self.first} of {config.steps}")

    def run(self, stop_at: int | None) -> None:
        last = self.config.steps if stop_at is None else min(stop_at, self.config.steps)
        if last <= self.first:
            limit = "training.steps" if last == self.config.steps else "--stop-at"
            _say(f"Nothing is left to do. Raise {limit}, or choose another --output.")
            return
        try:
            self._take_steps(last)
        except KeyboardInterrupt:
            # The other ranks may not have been interrupted, and saving needs them all.
            if el.rank_count() == 1:
                self.runtime.save(self.folder.path)
                _say(f"Saved {self.folder.path}. The same command resumes.")
            sys.exit(INTERRUPTED)
        _say(f"Saved {self.folder.path}")

    def _take_steps(self, last: int) -> None:
        config, start, losses = self.config, time.monotonic(), []
        hidden = el.rank() > 0 or None  # None hides the bar unless there is a terminal.
        with tqdm(initial=self.first, total=last, unit="step", disable=hidden) as bar:
            for step in range(self.first + 1, last + 1):
                loss, rate = self.learn(tokens=self.data.training_batch(config.seed, step))
                if not math.isfinite(loss):
                    raise ValueError(f"the loss is {loss} at step {step}. Lower the learning_rate.")
                losses.append(float(loss))
                bar.update()
                evaluates = step % config.evaluate_every == 0 or step == last
                if evaluates or step % LOG_EVERY == 0:
                    mean, losses = sum(losses) / len(losses), []
                    record = {"step": step, "loss": mean, "learning_rate": float(rate)}
                    bar.set_postfix_str(f"{mean:.3f} bits per byte")
                    if evaluates and self.held_out:
                        record["held_out"] = self._evaluate()
                    record["seconds"] = round(time.monotonic() - start, 3)
                    self.folder.log(record)
                    if evaluates:
                        _say(_describe(record))
                if step % config.save_every == 0 or step == last:
                    self.runtime.save(self.folder.path)

    def _evaluate(self) -> float:
        results = [self.measure(tokens=batch) for batch in self.held_out]
        return sum(float(bits) for bits, _ in results) / sum(int(count) for _, count in results)


def _describe(record: dict[str, float]) -> str:
    held_out = f", held out {record['held_out']:.3f}" if "held_out" in record else ""
    losses = f"training {record['loss']:.3f}{held_out} bits per byte"
    return f"step {record['step']}: {losses} ({record['seconds']:.0f} s)"
