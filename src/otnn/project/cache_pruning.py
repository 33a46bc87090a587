"""Deletion of the artifact cache's files that no current run refers to. Nothing outside the cache is deleted."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from otnn.errors import OtnnError
from otnn.project.paths import Project
from otnn.registry.records import HISTORY_FILE, HistoryRecord
from otnn.runs.index import RunIndex
from otnn.storage.cache import ArtifactCache
from otnn.storage.files import remove_path

_RUNS_KIND = "runs"
_CHECKPOINTS_KIND = "work"
_PRESERVED_KINDS = (_RUNS_KIND, _CHECKPOINTS_KIND, "studies", "hardware", "locks", "references", "sizes")
"""The entries of every other kind are intermediate results, which are recomputed on demand."""


class UnreferencedPath(NamedTuple):
    category: str
    path: Path
    byte_count: int


def has_unfinished_pipeline(project: Project) -> bool:
    """Return whether `dvc repro` started and did not finish training. Its finished runs are then only in the cache."""
    build_directory = project.build_directory
    return (build_directory / "inputs").exists() and not (build_directory / "runs" / "index.json").exists()


def find_unreferenced_paths(project: Project) -> list[UnreferencedPath]:
    """Return earlier runs' weights, the intermediate results that no kept run read, and checkpoints.

    Raises:
        OtnnError: Another command is using the project.
    """
    _require_idle_project(project)
    cache = project.cache
    run_entries = cache.list_entries(_RUNS_KIND)
    is_unfinished = has_unfinished_pipeline(project)
    kept_keys = _collect_current_keys(project) | _collect_unarchived_champion_keys(project)
    kept_runs = [entry for entry in run_entries if is_unfinished or entry.name in kept_keys]
    kept_entries = _collect_referenced_entries(cache, kept_runs)

    kinds = [path.name for path in cache.root.glob("*/") if path.name not in _PRESERVED_KINDS]
    paths_by_category = {
        "weights of earlier runs": [entry / "model" for entry in run_entries if entry not in kept_entries],
        "intermediate results": [
            entry for kind in kinds for entry in cache.list_entries(kind) if entry not in kept_entries
        ],
        "checkpoints": [] if is_unfinished else cache.list_entries(_CHECKPOINTS_KIND),
    }
    return [
        UnreferencedPath(category, path, measure_bytes(path))
        for category, paths in paths_by_category.items()
        for path in paths
        if path.exists()
    ]


def delete_paths(cache: ArtifactCache, paths: Iterable[Path]) -> None:
    """Each path is first moved among the checkpoints, so that an interruption leaves no partial entry."""
    temporary_path = cache.get_scratch_directory("prune", "current")
    temporary_path.parent.mkdir(parents=True, exist_ok=True)
    for path in paths:
        remove_path(temporary_path)
        if path.exists():
            path.rename(temporary_path)
    remove_path(temporary_path)


def measure_bytes(directory: Path) -> int:
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())


def _require_idle_project(project: Project) -> None:
    for lock_path in (*project.state_directory.glob("locks/*"), *project.cache.list_entries("locks")):
        try:
            with FileLock(lock_path, blocking=False):
                pass
        except Timeout:
            raise OtnnError(f"Another command holds the lock '{lock_path.name}'. Prune when it has finished.") from None


def _collect_current_keys(project: Project) -> set[str]:
    runs_directory = project.build_directory / "runs"
    if not (runs_directory / "index.json").exists():
        return set()
    index = RunIndex.load(runs_directory)
    return {index.get_run(entry).key for entry in index.finished}


def _collect_unarchived_champion_keys(project: Project) -> set[str]:
    """Return the keys of present and past champions whose run directory is not in `promoted/`."""
    return {
        event.run_key
        for history_path in project.promoted_directory.glob(f"*/{HISTORY_FILE}")
        for event in HistoryRecord.read(history_path).events
        if not history_path.with_name(event.run_key).exists()
    }


def _collect_referenced_entries(cache: ArtifactCache, root_entries: list[Path]) -> set[Path]:
    entries, pending_entries = set(root_entries), list(root_entries)
    while pending_entries:
        new_entries = cache.list_references(pending_entries.pop()) - entries
        entries |= new_entries
        pending_entries += new_entries
    return entries
