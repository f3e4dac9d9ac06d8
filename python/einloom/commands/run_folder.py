"""The folder of a training run: its checkpoint, settings and metrics. Only rank 0 writes text."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

import einloom as el
from einloom.commands.settings import SAVED, Settings

CHECKPOINT = "einloom-checkpoint.json"
METRICS = "metrics.jsonl"
TEXT_CHECKSUM = "text.sha256"
# With another value, the saved variables or the place in the data would mean something else.
FIXED = (
    "model.",
    "training.optimizer",
    "training.batch_size",
    "training.seed",
    "training.held_out",
)


class RunFolder:
    """A folder that may hold a checkpoint already."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.has_checkpoint = (path / CHECKPOINT).exists()

    def settings(self) -> Settings:
        """Those of the checkpoint, or else the defaults."""
        settings = Settings()
        if self.has_checkpoint:
            settings.read(self.path / SAVED)
        return settings

    def expect_same_run(self, settings: Settings, texts: Sequence[str]) -> None:
        """Refuses to resume what is really another run."""
        advice = "Choose another --output for a new run."
        before, now = self.settings().values(), settings.values()
        for name, value in before.items():
            if name.startswith(FIXED) and now[name] != value:
                raise ValueError(f"{self.path} has {name} = {value}, not {now[name]}. {advice}")
        if (self.path / TEXT_CHECKSUM).read_text(encoding="utf-8").strip() != _checksum(texts):
            raise ValueError(f"{self.path} was trained on other text. {advice}")

    def expect_no_foreign_files(self) -> None:
        """Refuses to overwrite files that no run wrote, such as a user's own settings."""
        for path in self.path / SAVED, self.path / METRICS:
            if path.exists() and not (self.path / TEXT_CHECKSUM).exists():
                raise ValueError(f"The run would overwrite {path}. Choose another --output.")

    def start(self, settings: Settings, texts: Sequence[str], step: int) -> None:
        """Records the run, and drops the metrics of steps that are about to be repeated."""
        if el.rank() > 0:
            return
        self.path.mkdir(parents=True, exist_ok=True)
        self._replace(
            TEXT_CHECKSUM, _checksum(texts) + "\n"
        )  # First: it marks the folder as a run's.
        self._replace(SAVED, settings.to_toml())
        metrics = self.path / METRICS
        lines = metrics.read_text("utf-8").splitlines(True) if step and metrics.exists() else []
        kept = [line for line in lines if line.endswith("}\n") and not _is_after(line, step)]
        self._replace(METRICS, "".join(kept))

    def log(self, record: dict[str, float]) -> None:
        """Appends a line of metrics."""
        if el.rank() == 0:
            with (self.path / METRICS).open("a", encoding="utf-8") as metrics:
                metrics.write(json.dumps(record) + "\n")

    def _replace(self, name: str, text: str) -> None:
        draft = self.path / f".{name}.tmp"
        draft.write_text(text, encoding="utf-8")
        draft.replace(self.path / name)


def _is_after(line: str, step: int) -> bool:
    try:
        return bool(json.loads(line)["step"] > step)
    except (ValueError, KeyError, TypeError):
        return False  # No run wrote it, so none will write it again.


def _checksum(texts: Sequence[str]) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()
