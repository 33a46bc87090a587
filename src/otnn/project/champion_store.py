"""A project's champions: their run directories under DVC, and their promotion history under git."""

import logging
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from otnn.errors import OtnnError
from otnn.project.data_store import run_dvc
from otnn.project.paths import Project
from otnn.registry.archive import ChampionArchive
from otnn.registry.history import ChampionUnavailableError, PromotionHistory
from otnn.registry.records import HISTORY_FILE
from otnn.registry.registered_model import RegisteredModel
from otnn.storage.files import write_text
from otnn.tracking.store import TrackingStore

logger = logging.getLogger(__name__)

_RELEASED_IGNORE_PATTERN = "/promoted/"
_IGNORE_PATTERN = "/promoted/*/?*/"
"""Matches only the run directories, and must agree with the `.gitignore` template. Without the `?`, DVC's matcher
would also ignore their parent, and `dvc push` would skip the `.dvc` files in it."""


def open_history(project: Project, model: RegisteredModel) -> PromotionHistory:
    directory = project.promoted_directory / model.name
    return PromotionHistory(ChampionArchive(model, directory, project.cache, _DvcVersionControl(project)))


def restore_registry(project: Project, store: TrackingStore) -> dict[str, ChampionUnavailableError]:
    """Give `store` the champions and events of each history in the project. Return the errors by model name."""
    errors = {}
    for history in _list_stored_histories(project, store):
        try:
            history.restore_registry()
        except ChampionUnavailableError as error:
            errors[history.model.name] = error
    return errors


def sync_histories(project: Project, store: TrackingStore, models: Sequence[RegisteredModel]) -> None:
    """Synchronize the project's histories and those of `models`. An unavailable champion is logged as a warning."""
    histories = _list_stored_histories(project, store)
    histories += [open_history(project, model) for model in models]
    for history in {history.model.name: history for history in histories}.values():
        try:
            history.sync_events()
        except ChampionUnavailableError as error:
            logger.warning("%s", error)


def _list_stored_histories(project: Project, store: TrackingStore) -> list[PromotionHistory]:
    paths = sorted(project.promoted_directory.glob(f"*/{HISTORY_FILE}"))
    return [open_history(project, RegisteredModel(store, path.parent.name)) for path in paths]


@dataclass(frozen=True)
class _DvcVersionControl:
    """Each run directory has its own `.dvc` file, so `dvc gc` keeps every rollback target."""

    project: Project

    def is_tracked(self, run_directory: Path) -> bool:
        return _get_dvc_path(run_directory).exists()

    def check_out(self, run_directories: Sequence[Path]) -> None:
        for command in ("checkout", "pull"):
            absent_directories = [path for path in run_directories if not path.exists() and self.is_tracked(path)]
            if absent_directories:
                run_dvc(self.project, command, *(str(_get_dvc_path(path)) for path in absent_directories), check=False)

    def track(self, archive_directory: Path, changed_paths: Sequence[Path]) -> None:
        run_directories = [
            path for path in archive_directory.glob("[!.]*/") if path in changed_paths or not self.is_tracked(path)
        ]
        if not run_directories and not changed_paths:
            return
        git_paths = [*self._migrate_gitignore(), archive_directory / HISTORY_FILE]
        try:
            if run_directories:
                run_dvc(self.project, "add", *map(str, run_directories))
        except OtnnError as error:
            logger.warning("The champions in %s are not versioned; `otnn models` retries. %s", archive_directory, error)
        git_paths += archive_directory.glob("*.dvc")
        # Staged, because `git clean` deletes untracked files. The user commits.
        subprocess.run(["git", "add", "--", *git_paths], cwd=self.project.home, capture_output=True)

    def _migrate_gitignore(self) -> list[Path]:
        """Replace the pattern with which earlier releases hid the whole directory from git. Return changed paths."""
        path = self.project.home / ".gitignore"
        lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
        if _RELEASED_IGNORE_PATTERN not in lines:
            return []
        write_text(
            path, "".join(f"{_IGNORE_PATTERN if line == _RELEASED_IGNORE_PATTERN else line}\n" for line in lines)
        )
        return [path]


def _get_dvc_path(run_directory: Path) -> Path:
    return run_directory.with_name(f"{run_directory.name}.dvc")
