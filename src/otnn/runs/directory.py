"""The run directory: the stored record of one training run."""

import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from otnn.inference.manifest import ModelManifest
from otnn.inference.provenance import RunMetrics, RunRecord
from otnn.storage.files import read_json

if TYPE_CHECKING:
    import pandas as pd

RUN_FILES = ("run.json", "metrics.json", "settings.json", "predictions.csv", "probabilities.csv", "history.csv")


@dataclass(frozen=True)
class Run:
    directory: Path

    @cached_property
    def record(self) -> RunRecord:
        return RunRecord.read(self.directory / "run.json")

    @cached_property
    def metrics(self) -> RunMetrics:
        return RunMetrics.model_validate(read_json(self.directory / "metrics.json"))

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The settings that the method read, by dotted key."""
        return read_json(self.directory / "settings.json")

    @property
    def key(self) -> str:
        return self.record.key

    @property
    def title(self) -> str:
        record = self.record
        pair_name = f"{record.source}-to-{record.target}" if record.source else record.target
        return f"{pair_name}/{record.name}/seed-{record.seed}"

    @property
    def model_directory(self) -> Path | None:
        """None unless the run kept its weights."""
        directory = self.directory / "model"
        return directory if directory.is_dir() else None

    def read_history(self) -> "pd.DataFrame":
        """Return one row per step: the loss terms, and the validation scores at validation steps."""
        import pandas as pd

        return pd.read_csv(self.directory / "history.csv")

    def read_scored_rows(self, split_name: str) -> "pd.DataFrame":
        """Return a split's `id`, `label` and `prediction` (class indices), then `p0`, `p1` and so on."""
        import pandas as pd

        table = pd.read_csv(self.directory / "probabilities.csv", dtype={"id": str}, keep_default_na=False)
        return table[table["split"] == split_name].drop(columns="split").reset_index(drop=True)

    def copy_to(self, directory: Path, with_model: bool = True, name: str | None = None) -> Self:
        """Copy the run into `directory`.

        `name` replaces the entry name in the copy. A run's key omits that name, so a cached run may have another.
        """
        ignore = None if with_model else shutil.ignore_patterns("model")
        shutil.copytree(self.directory, directory, ignore=ignore, dirs_exist_ok=True)
        copy = type(self)(directory)
        if name is not None and name != self.record.name:
            self.record.replace(name=name).write(directory / "run.json")
            if copy.model_directory:
                rename_model(copy.model_directory, name)
        return copy


def rename_model(model_directory: Path, name: str) -> None:
    """Put the entry name `name` in the model's card."""
    from otnn.inference.model import write_manifest

    manifest = ModelManifest.read_directory(model_directory)
    if manifest.card and manifest.card.name != name:
        write_manifest(manifest.replace(card=manifest.card.replace(name=name)), model_directory)
