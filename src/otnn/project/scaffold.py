"""Creation of a project: its git and DVC repositories, pipeline, settings and bundled corpora."""

import configparser
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from otnn.errors import OtnnError
from otnn.project.data_store import initialize_data_directory, run_dvc
from otnn.project.paths import Project
from otnn.project.validation import validate_experiment
from otnn.settings.keys import validate_settings
from otnn.settings.params import render_params
from otnn.storage.files import write_text
from otnn.storage.source_hash import PACKAGE_DIRECTORY

_TEMPLATE_DIRECTORY = PACKAGE_DIRECTORY / "templates"
_RESERVED_PATHS = ("params.yaml", "dvc.yaml", "data.dvc", "data")
_COMMITTED_PATHS = (".dvc", ".dvcignore", ".gitignore", "data.dvc", "dvc.yaml", "params.yaml")


def is_initialized(project: Project) -> bool:
    """Return whether `create_project` has completed in the project's directory."""
    return _has_otnn_pipeline(project.root) and project.params_path.exists() and (project.root / "data.dvc").exists()


def create_project(project: Project, setting_values: Mapping[str, Any]) -> None:
    """Create the project's files, with `setting_values` (by dotted key) in `params.yaml`.

    Inside a git repository the project becomes part of it, and nothing is committed.
    Each step keeps existing files and `data.dvc` is written last, so an interrupted call can be repeated.

    Raises:
        OtnnError: A setting is invalid, the directory has another tool's files, or git is not installed.
    """
    root = project.root
    validate_experiment(validate_settings(setting_values), root)
    _reject_foreign_files(root)
    if not shutil.which("git"):
        raise OtnnError("A project needs git, which is not on PATH. Install it, then run the same command.")

    root.mkdir(parents=True, exist_ok=True)
    is_new_repository = find_repository_root(root) is None
    if is_new_repository:
        _run_git(root, "init", "--quiet").check_returncode()
    if not (root / ".dvc").exists():
        run_dvc(project, "init", *([] if (root / ".git").exists() else ["--subdir"]))
    _disable_dvc_telemetry(root / ".dvc" / "config")
    _copy_templates(root)
    if not project.params_path.exists():
        write_text(project.params_path, render_params(setting_values))
    if not (root / "data.dvc").exists():
        initialize_data_directory(project)
    if is_new_repository:
        _create_initial_commit(root)


def find_repository_root(directory: Path) -> Path | None:
    """Return the root of the git work tree that tracks `directory`; None if there is none, or it ignores it."""
    if (directory / ".git").exists():
        return directory
    result = _run_git(directory, "rev-parse", "--show-toplevel")
    is_tracked = result.returncode == 0 and _run_git(directory, "check-ignore", "dvc.yaml").returncode != 0
    return Path(result.stdout.rstrip("\n")) if is_tracked else None


def _run_git(directory: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(["git", *arguments], cwd=directory, stdin=subprocess.DEVNULL, capture_output=True, text=True)


def _has_otnn_pipeline(root: Path) -> bool:
    pipeline_path = root / "dvc.yaml"
    return pipeline_path.is_file() and "otnn stage" in pipeline_path.read_text(encoding="utf-8")


def _reject_foreign_files(root: Path) -> None:
    if _has_otnn_pipeline(root):
        return
    for name in _RESERVED_PATHS:
        if (root / name).exists():
            raise OtnnError(f"{root} already has a {name} that is not otnn's. Choose a new directory.")


def _disable_dvc_telemetry(config_path: Path) -> None:
    """Edit the file directly, which avoids starting `dvc config` twice."""
    config = configparser.ConfigParser(interpolation=None)
    config.read(config_path)
    config.read_dict({"core": {"analytics": "false", "check_update": "false"}})
    with config_path.open("w") as file:
        config.write(file)


def _copy_templates(root: Path) -> None:
    for name in ("gitignore", "dvcignore"):
        patterns = (_TEMPLATE_DIRECTORY / f"{name}.txt").read_text().splitlines()
        _append_missing_lines(root / f".{name}", patterns)
    # If the template were named dvc.yaml, DVC would load it as a second pipeline of otnn's own repository.
    shutil.copyfile(_TEMPLATE_DIRECTORY / "pipeline.yaml", root / "dvc.yaml")


def _append_missing_lines(path: Path, lines: list[str]) -> None:
    existing_lines = path.read_text().splitlines() if path.exists() else []
    missing_lines = [line for line in lines if line not in existing_lines]
    write_text(path, "".join(f"{line}\n" for line in existing_lines + missing_lines))


def _create_initial_commit(root: Path) -> None:
    """`dvc exp run` needs a commit. Without a git identity this fails silently, and the user commits."""
    for arguments in (["add", *_COMMITTED_PATHS], ["commit", "--quiet", "--message", "Start an otnn project"]):
        _run_git(root, *arguments)
