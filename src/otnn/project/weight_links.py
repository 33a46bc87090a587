"""Hard links between the identical weights in `build/runs`, the local MLflow store and `promoted/`.

The artifact cache and DVC's cache keep their own copies, so that damage to one file cannot reach every copy.
"""

import filecmp
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from otnn.project.paths import Project
from otnn.runs.directory import Run
from otnn.storage.files import write_atomically
from otnn.tracking.store import KEY_TAG, TrackingStore

_WEIGHTS_PATTERN = "*.safetensors"


def link_duplicate_weights(project: Project, store: TrackingStore) -> None:
    for original_directory, *copy_directories in _list_model_directories(project, store).values():
        for original_path in original_directory.rglob(_WEIGHTS_PATTERN):
            for directory in copy_directories:
                _link_if_equal(original_path, directory / original_path.relative_to(original_directory))


def _list_model_directories(project: Project, store: TrackingStore) -> dict[str, list[Path]]:
    """Return the model directories of each run key."""
    directories_by_key = defaultdict(list)
    page_token = None
    while True:
        page = store.client.search_logged_models([store.experiment_id], page_token=page_token)
        for logged_model in page:
            directory = Path(unquote(logged_model.artifact_location)) / "artifacts" / "model"
            if directory.is_relative_to(project.home) and directory.is_dir():
                directories_by_key[logged_model.tags.get(KEY_TAG, logged_model.model_id)].append(directory)
        if not (page_token := page.token):
            break
    for directory in project.promoted_directory.glob("*/[!.]*/model"):
        directories_by_key[directory.parent.name].append(directory)
    for directory in project.build_directory.glob("runs/*/*/*/model"):
        directories_by_key[Run(directory.parent).key].append(directory)
    return directories_by_key


def _link_if_equal(original_path: Path, path: Path) -> None:
    with suppress(OSError):  # The file is absent, or the file system has no hard links.
        if path.samefile(original_path) or any(map(_is_dvc_link, (original_path, path))):
            return
        if filecmp.cmp(original_path, path, shallow=False):
            with write_atomically(path) as temporary_path:
                temporary_path.hardlink_to(original_path)


def _is_dvc_link(path: Path) -> bool:
    """Return whether `path` links into DVC's read-only cache, as it does if the user has set `cache.type`."""
    return path.is_symlink() or not path.stat().st_mode & 0o200
