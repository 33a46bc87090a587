"""The directory layout of a project."""

import subprocess
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from filelock import FileLock

from otnn.errors import OtnnError
from otnn.storage.cache import ArtifactCache

_EXPERIMENT_COPY_PATTERNS = (".dvc/tmp/exps/standalone/*", ".dvc/tmp/exps/*")
"""Where `dvc exp run` copies the git repository, with `--temp` and with `--queue` respectively."""


@dataclass(frozen=True)
class Project:
    root: Path
    """Contains `params.yaml`, `data/` and `build/`."""
    home: Path
    """Contains the cache and the databases. It equals `root`, except in the temporary copy of `dvc exp run --temp`."""

    @classmethod
    def find_enclosing(cls, directory: Path) -> Self | None:
        """Return the project that contains `directory`, if any."""
        for root in (directory.resolve(), *directory.resolve().parents):
            if _is_project_root(root):
                return cls(root, _find_original_root(root) or root)
        return None

    @classmethod
    def find_current(cls) -> Self:
        """Return the project that contains the working directory, or raise `OtnnError`."""
        project = cls.find_enclosing(Path.cwd())
        if project is None:
            raise OtnnError(f"{Path.cwd()} is not in an otnn project. Change to one, or create one with `otnn init`.")
        return project

    @property
    def params_path(self) -> Path:
        return self.root / "params.yaml"

    @property
    def data_directory(self) -> Path:
        return self.root / "data"

    @property
    def build_directory(self) -> Path:
        return self.root / "build"

    @property
    def state_directory(self) -> Path:
        return self.home / ".otnn"

    @property
    def cache(self) -> ArtifactCache:
        return ArtifactCache(self.state_directory / "cache")

    @property
    def promoted_directory(self) -> Path:
        return self.home / "promoted"

    def create_lock(self, name: str) -> FileLock:
        """Return the reentrant inter-process lock of the resource `name`."""
        return FileLock(self.state_directory / "locks" / name, is_singleton=True)

    @cached_property
    def commit(self) -> str:
        """Git's HEAD; empty before the first commit."""
        command = ["git", "rev-parse", "--verify", "--quiet", "HEAD"]
        return subprocess.run(command, cwd=self.home, capture_output=True, text=True).stdout.strip()


def _is_project_root(directory: Path) -> bool:
    return (directory / "params.yaml").is_file() and (directory / "data.dvc").is_file()


def _find_original_root(root: Path) -> Path | None:
    """Return the project of which `root` is a DVC experiment's temporary copy, if it is one.

    DVC_ROOT cannot tell: it names the outermost DVC repository, which is another one if its pipeline runs otnn.
    """
    for copy_root in (root, *root.parents):
        if any(copy_root.match(pattern) for pattern in _EXPERIMENT_COPY_PATTERNS):
            git_roots = (directory for directory in copy_root.parents if (directory / ".git").exists())
            original_root = next(git_roots, copy_root) / root.relative_to(copy_root)
            return original_root if _is_project_root(original_root) else None
    return None
