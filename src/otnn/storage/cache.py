"""A content-addressed store of directories. An entry is complete or absent, and concurrent processes build it once."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from otnn.storage.files import apply_umask, list_file_sizes, read_json, remove_path, replace_path, write_json

logger = logging.getLogger(__name__)

type BuildFunction = Callable[[Path], object]

_EVICTABLE_DIRECTORY = "model"
"""A run's weights, which may be deleted as a whole without damaging the entry."""

_references_path: ContextVar[Path | None] = ContextVar("references_path", default=None)
"""The file that lists the entries read by the build in progress."""


@dataclass(frozen=True)
class ArtifactCache:
    root: Path

    def get_path(self, kind: str, key: str) -> Path:
        return self.root / kind / key

    def list_entries(self, kind: str) -> list[Path]:
        return sorted(self.root.glob(f"{kind}/[!.]*"))

    def list_intact_entries(self, kind: str) -> list[Path]:
        return list(filter(is_intact, self.list_entries(kind)))

    def get_scratch_directory(self, kind: str, key: str) -> Path:
        """Return the directory for an entry's checkpoints. It persists until the entry is complete."""
        return self.root / "work" / f"{kind}-{key}"

    def get_or_build(
        self, kind: str, key: str, build: BuildFunction, is_complete: Callable[[Path], bool] = Path.exists
    ) -> Path:
        """Return the entry's directory, and build it first if it is absent, damaged or incomplete.

        Args:
            kind: The subdirectory of the cache.
            key: A hash of everything that determines the entry's content.
            build: Writes the content into an empty directory, which then replaces the entry.
            is_complete: Whether an intact entry can be used.
        """
        _record_reference(kind, key)
        entry_directory = self.get_path(kind, key)
        if is_intact(entry_directory) and is_complete(entry_directory):
            return entry_directory
        with FileLock(self.root / "locks" / f"{kind}-{key}"):
            is_damaged = entry_directory.exists() and not is_intact(entry_directory)
            if is_damaged:
                logger.info("Rebuilding the damaged cache entry %s/%s.", kind, key)
            if is_damaged or not is_complete(entry_directory):
                with _collect_references(self.get_references_path(entry_directory)):
                    _build_entry(entry_directory, self.get_scratch_directory(kind, key), build)
        return entry_directory

    def get_references_path(self, entry_directory: Path) -> Path:
        return self.root / "references" / f"{entry_directory.parent.name}-{entry_directory.name}"

    def list_references(self, entry_directory: Path) -> set[Path]:
        """Return the entries that were read while `entry_directory` was built here. `otnn cache prune` keeps them."""
        path = self.get_references_path(entry_directory)
        return {self.root / line for line in path.read_text().splitlines()} if path.exists() else set()


def is_intact(entry_directory: Path) -> bool:
    """Return whether the entry exists and each of its files has the size that it was built with. It reads none."""
    sizes_path = _get_sizes_path(entry_directory)
    if not sizes_path.exists():  # otnn 0.1.0 recorded no sizes, and its runs cannot be built again.
        return entry_directory.is_dir()
    try:
        expected_sizes = read_json(sizes_path)
        actual_sizes = list_file_sizes(entry_directory)
    except (ValueError, FileNotFoundError):  # The record is truncated, or another process is replacing the entry.
        return False
    is_evicted = not (entry_directory / _EVICTABLE_DIRECTORY).is_dir()
    return entry_directory.is_dir() and all(
        actual_sizes.get(name) == size or (is_evicted and name.startswith(f"{_EVICTABLE_DIRECTORY}/"))
        for name, size in expected_sizes.items()
    )


def _get_sizes_path(entry_directory: Path) -> Path:
    """The record lies outside the entry, so that copies of the entry do not contain it."""
    return entry_directory.parents[1] / "sizes" / f"{entry_directory.parent.name}-{entry_directory.name}"


@contextmanager
def _collect_references(path: Path) -> Iterator[None]:
    token = _references_path.set(path)
    try:
        yield
    finally:
        _references_path.reset(token)


def _record_reference(kind: str, key: str) -> None:
    if path := _references_path.get():
        path.parent.mkdir(exist_ok=True)
        with path.open("a") as file:
            file.write(f"{kind}/{key}\n")


def _build_entry(entry_directory: Path, scratch_directory: Path, build: BuildFunction) -> None:
    output_directory = scratch_directory / "entry"
    remove_path(output_directory)
    output_directory.mkdir(parents=True)
    try:
        build(output_directory)
        # Checkpoints are deleted before the rename: after it, a killed process would leave them forever.
        for checkpoint_path in set(scratch_directory.iterdir()) - {output_directory}:
            remove_path(checkpoint_path)
        apply_umask(output_directory)
        write_json(_get_sizes_path(entry_directory), list_file_sizes(output_directory))
        entry_directory.parent.mkdir(exist_ok=True)
        replace_path(output_directory, entry_directory)
    finally:
        remove_path(output_directory)
    remove_path(scratch_directory)
