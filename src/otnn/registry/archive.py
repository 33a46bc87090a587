"""The copies of a registered model's champions that a project versions, from which the registry can be restored."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol

from mlflow.entities.model_registry import ModelVersion

from otnn.errors import OtnnError
from otnn.registry.registered_model import RegisteredModel, get_run_key
from otnn.runs.directory import Run
from otnn.storage.cache import ArtifactCache
from otnn.storage.files import write_atomically


class VersionControl(Protocol):
    def is_tracked(self, run_directory: Path) -> bool:
        """Return whether `run_directory` is under version control. It need not be checked out."""

    def check_out(self, run_directories: Sequence[Path]) -> None:
        """Restore those of `run_directories` that are absent and available."""

    def track(self, archive_directory: Path, changed_paths: Sequence[Path]) -> None:
        """Record `changed_paths`, and any untracked run directory in `archive_directory`."""


@dataclass(frozen=True)
class ChampionArchive:
    model: RegisteredModel
    directory: Path
    """Contains the history file, and each champion's run directory under its run key."""
    cache: ArtifactCache
    version_control: VersionControl

    def get_run_directory(self, run_key: str) -> Path:
        return self.directory / run_key

    def contains(self, run_key: str) -> bool:
        run_directory = self.get_run_directory(run_key)
        return run_directory.exists() or self.version_control.is_tracked(run_directory)

    def add_version(self, version: ModelVersion) -> list[Path]:
        """Download the version's run directory with its weights unless it is present. Return the created paths."""
        run_directory = self.get_run_directory(get_run_key(version))
        if run_directory.exists():
            return []
        with (
            self.open_run(version) as run,
            write_atomically(run_directory) as output_directory,
            TemporaryDirectory(dir=self.directory, prefix=".") as download_directory,
        ):
            model_directory = self.model.download_version(version, Path(download_directory))
            run.copy_to(output_directory, with_model=False)
            model_directory.rename(output_directory / "model")
        return [run_directory]

    def load_runs(self, run_keys: Sequence[str]) -> list[Run]:
        """Return the available runs among `run_keys`, after checking out the absent ones."""
        run_directories = [self.get_run_directory(run_key) for run_key in run_keys]
        self.version_control.check_out(run_directories)
        return [Run(directory) for directory in run_directories if directory.exists()]

    @contextmanager
    def open_run(self, version: ModelVersion) -> Iterator[Run]:
        """Yield the version's run, possibly without weights: from the archive, else MLflow, else the cache.

        Raises:
            OtnnError: None of them has it. `mlflow gc` removes a deleted run although a version refers to it.
        """
        run_key = get_run_key(version)
        archived_directory, cached_directory = self.get_run_directory(run_key), self.cache.get_path("runs", run_key)
        with TemporaryDirectory() as download_directory:
            if archived_directory.exists():
                yield Run(archived_directory)
            elif downloaded_run := self.model.download_run_files(version, Path(download_directory)):
                yield downloaded_run
            elif cached_directory.exists():
                yield Run(cached_directory)
            else:
                raise OtnnError(
                    f"The run of {self.model.name} version {version.version} is in neither MLflow nor this project. "
                    "Use the checkout that trained it."
                )
