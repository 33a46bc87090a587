"""Synchronization of `data/` with `data.dvc`, and atomic changes to both."""

import hashlib
import json
import logging
import subprocess
import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from ruamel.yaml import YAML

from otnn.corpora.catalog import DATASETS, get_dataset_name
from otnn.errors import OtnnError
from otnn.progress import ProgressBar
from otnn.project.data_files import IGNORED_FILE_NAMES, list_user_files
from otnn.project.paths import Project
from otnn.storage.files import read_json, remove_path, replace_path
from otnn.storage.hashing import hash_directory_files, hash_file

logger = logging.getLogger(__name__)

_MAX_REPORTED_FILE_COUNT = 5


class DvcError(OtnnError):
    """A `dvc` command failed."""


def run_dvc(project: Project, *arguments: str, check: bool = True) -> str:
    """Run `dvc` in the project's root, and return its standard output.

    Raises:
        DvcError: `check` is set and the exit status is nonzero. The message includes DVC's own.
    """
    command = [sys.executable, "-m", "dvc", *arguments]
    result = subprocess.run(command, cwd=project.root, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if check and result.returncode:
        raise DvcError(f"`dvc {' '.join(arguments)}` failed: {' '.join(result.stderr.split())}")
    return result.stdout


def sync_data_directory(project: Project) -> None:
    """Make `data/` match `data.dvc`: from DVC's cache, else its remote, else the bundled corpora.

    Raises:
        OtnnError: `data/` has a user's file or unrecorded edits, or the recorded files are unavailable.
    """
    with project.create_lock("data"):
        _commit_staged_corpora(project)
        if _is_synchronized(project):
            return
        _reject_user_files(project, _find_unrecorded_user_files(project))
        if _check_out_data(project):
            return
        fetch_error = _fetch_data(project)
        if _check_out_data(project):
            return
        is_empty = not any(path.is_file() for path in project.data_directory.rglob("*"))
        if is_empty and _restore_bundled_corpora(project):
            return
        if is_empty or _read_recorded_files(project) is None:
            raise fetch_error or OtnnError(
                "The corpora in data.dvc are in neither DVC's cache nor its remote, or the remote denies access to "
                "them. Check its credentials, or have them pushed there."
            )
        raise fetch_error or OtnnError(
            "data/ is not what data.dvc records. Keep it with `dvc add data`, "
            "or revert it with `dvc pull --force data.dvc` (`dvc checkout --force data.dvc` without a remote)."
        )


def initialize_data_directory(project: Project) -> None:
    """Create `data/` with the bundled corpora, and `data.dvc`."""
    replace_path(_write_bundled_corpora(project), project.data_directory)
    run_dvc(project, "add", "data")


def store_corpus[Result](project: Project, name: str, write_corpus: Callable[[Path], Result]) -> Result:
    """Replace `data/NAME` with the directory that `write_corpus` creates, record it, and return that call's result.

    An empty directory removes the corpus.
    """
    with project.create_lock("data"):
        sync_data_directory(project)
        temporary_directory = _get_temporary_directory(project)
        staging_directory = _get_staging_directory(project)
        remove_path(temporary_directory)
        try:
            result = write_corpus(temporary_directory)
            _reject_user_files(project, list_user_files(project.data_directory / name), name)
            staging_directory.mkdir(exist_ok=True)
            temporary_directory.rename(staging_directory / name)
        finally:
            remove_path(temporary_directory)
        _commit_staged_corpora(project)
    return result


def fetch_corpus(project: Project, name: str, local_copy: Path | None = None) -> None:
    """Store the built-in dataset `name`, from `local_copy` if given and otherwise from its publisher."""
    from otnn.corpora.download import fetch_dataset

    progress = partial(ProgressBar(), f"Downloading {name} (bytes)")
    store_corpus(project, name, lambda directory: fetch_dataset(name, directory, local_copy, progress))


def fetch_missing_corpora(project: Project, names: Iterable[str]) -> dict[str, str]:
    """Fetch the built-in corpora among `names` that `data/` lacks. Return instructions for those with no download."""
    instructions = {}
    for name in names:
        dataset = DATASETS.get(get_dataset_name(name))
        if dataset is None or (project.data_directory / dataset.name).is_dir():
            continue
        if dataset.is_downloadable or dataset.is_bundled:
            fetch_corpus(project, dataset.name)
            logger.info("Fetched %s.", dataset.name)
        else:
            instructions[name] = dataset.fetch_instructions
    return instructions


def _check_out_data(project: Project) -> bool:
    """Return whether `data/` matches `data.dvc` after a checkout. DVC refuses to overwrite content that it lacks."""
    run_dvc(project, "checkout", "data.dvc", check=False)
    return _is_synchronized(project)


def _fetch_data(project: Project) -> DvcError | None:
    """Fetch the recorded files into DVC's cache. An absent remote or file is no error; a missing driver is one."""
    try:
        run_dvc(project, "fetch", "data.dvc")
    except DvcError as error:
        return error
    return None


def _restore_bundled_corpora(project: Project) -> bool:
    """Restore `data/` if `data.dvc` records exactly the bundled corpora, and return whether it does."""
    bundled_directory = _write_bundled_corpora(project)
    if _compute_dvc_hash(bundled_directory) != _read_recorded_hash(project):
        return False
    replace_path(bundled_directory, project.data_directory)
    run_dvc(project, "commit", "--force", "data.dvc")
    return True


def _find_unrecorded_user_files(project: Project) -> list[Path]:
    """Return the user's files that a checkout could delete or overwrite."""
    files = [file for path in sorted(project.data_directory.glob("*")) for file in list_user_files(path)]
    if not files:
        return []
    recorded_hashes = _read_recorded_files(project)
    if recorded_hashes is None:
        _fetch_data(project)
        recorded_hashes = _read_recorded_files(project) or {}
    return [file for file in files if recorded_hashes.get(file) != hash_file(file, "md5")]


def _reject_user_files(project: Project, files: list[Path], corpus_name: str | None = None) -> None:
    if not files:
        return
    paths = ", ".join(repr(file.relative_to(project.root).as_posix()) for file in files[:_MAX_REPORTED_FILE_COUNT])
    if len(files) > _MAX_REPORTED_FILE_COUNT:
        paths += f" and {len(files) - _MAX_REPORTED_FILE_COUNT:,} more"
    remedy = "Move your files out of data/"
    if corpus_name:
        raise OtnnError(f"Changing data/{corpus_name} would delete {paths}. {remedy}, then run `dvc add data`.")
    raise OtnnError(f"data/ is for stored corpora only, but it has {paths}. {remedy}; nothing was changed.")


def _get_temporary_directory(project: Project) -> Path:
    return project.state_directory / "incoming"


def _get_staging_directory(project: Project) -> Path:
    """It holds a complete corpus until `data.dvc` records it, so that a later command can finish a killed change."""
    return project.root / ".otnn" / "ready"


def _commit_staged_corpora(project: Project) -> None:
    staging_directory = _get_staging_directory(project)
    if not staging_directory.exists():
        return
    for directory in list(staging_directory.iterdir()):
        destination = project.data_directory / directory.name
        remove_path(destination)  # DVC's cache keeps the previous version.
        destination.parent.mkdir(exist_ok=True)
        if any(directory.iterdir()):
            directory.rename(destination)
        else:
            directory.rmdir()
    run_dvc(project, "add", "data")
    staging_directory.rmdir()


def _write_bundled_corpora(project: Project) -> Path:
    """Return a temporary directory with the content of a new project's `data/`."""
    from otnn.corpora.download import fetch_dataset

    directory = _get_temporary_directory(project)
    remove_path(directory)
    directory.mkdir(parents=True)
    for name, dataset in DATASETS.items():
        if dataset.is_bundled:
            fetch_dataset(name, directory / name)
    return directory


def _is_synchronized(project: Project) -> bool:
    return _compute_dvc_hash(project.data_directory) == _read_recorded_hash(project)


def _read_recorded_hash(project: Project) -> str:
    return YAML(typ="safe").load(project.root / "data.dvc")["outs"][0]["md5"]


def _read_recorded_files(project: Project) -> dict[Path, str] | None:
    """Return the MD5 of each file that `data.dvc` records; None if DVC's cache lacks that listing."""
    directory_hash = _read_recorded_hash(project)
    cache_directory = project.root / run_dvc(project, "cache", "dir").strip()
    listing_path = cache_directory / "files" / "md5" / directory_hash[:2] / directory_hash[2:]
    if not listing_path.is_file():
        return None
    return {project.data_directory / entry["relpath"]: entry["md5"] for entry in read_json(listing_path)}


def _compute_dvc_hash(directory: Path) -> str:
    """Reproduce DVC's directory hash, which avoids DVC's startup time."""
    file_hashes = sorted(hash_directory_files(directory, "md5").items())
    listing = [{"md5": md5, "relpath": path} for path, md5 in file_hashes if Path(path).name not in IGNORED_FILE_NAMES]
    encoded_listing = json.dumps(listing, sort_keys=True).encode()
    return hashlib.md5(encoded_listing, usedforsecurity=False).hexdigest() + ".dir"
