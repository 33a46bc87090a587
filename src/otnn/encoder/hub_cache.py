"""Complete snapshots in Hugging Face's cache, checked against the commit's cached file listing."""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from huggingface_hub import get_cached_repo_tree, hf_hub_download, snapshot_download, try_to_load_from_cache
from huggingface_hub.errors import (
    CachedRepoTreeNotFoundError,
    GatedRepoError,
    HFValidationError,
    RepositoryNotFoundError,
    RevisionNotFoundError,
)

from otnn.errors import OtnnError

_METADATA_SUFFIXES = (".json", ".txt", ".model", ".codes")
_EXPORT_DIRECTORIES = ("onnx/", "openvino/", "coreml/")


def get_snapshot_directory(name: str, repository: str, revision: str | None) -> Path:
    """Return the snapshot of `revision`, after downloading each file that is missing or has the wrong size.

    A cached revision keeps its commit. If its snapshot is complete, no connection is made.
    """
    try:
        config_path = try_to_load_from_cache(repository, "config.json", revision=revision)
    except HFValidationError:
        raise OtnnError(f"The encoder '{name}' is neither a directory nor a Hugging Face name.") from None
    cached_directory = Path(config_path).parent if isinstance(config_path, str) else None
    if cached_directory and _is_complete(repository, cached_directory):
        return cached_directory
    try:
        return _download_snapshot(repository, cached_directory.name if cached_directory else revision)
    except Exception as error:  # The hub's client raises its HTTP library's errors as well as its own.
        if isinstance(error, OSError) and error.filename:  # A local fault, such as a full disk.
            raise
        raise OtnnError(f"The encoder '{name}' {_describe_failure(error, repository, cached_directory)}") from error


def _is_complete(repository: str, directory: Path) -> bool:
    """Without a listing it is unknown: transformers caches a model without the files that decide its pooling."""
    try:
        return not _find_damaged_files(repository, directory)
    except CachedRepoTreeNotFoundError:
        return False


def _download_snapshot(repository: str, revision: str | None) -> Path:
    # This call also caches the listing.
    directory = Path(snapshot_download(repository, revision=revision, allow_patterns=["config.json"]))
    for force_download in (False, True):  # The first pass leaves a truncated file as it is.
        for file_name in _find_damaged_files(repository, directory):
            hf_hub_download(repository, file_name, revision=directory.name, force_download=force_download)
    return directory


def _find_damaged_files(repository: str, directory: Path) -> list[str]:
    """Return the files that the model needs, and that are missing in `directory` or have another size."""
    sizes = {file.path: file.size for file in get_cached_repo_tree(repository, revision=directory.name)}
    paths = {file_name: directory / file_name for file_name in _select_model_files(sizes)}
    return [name for name, path in paths.items() if not path.exists() or path.stat().st_size != sizes[name]]


def _select_model_files(sizes: Mapping[str, int]) -> list[str]:
    """Select the metadata, and each directory's weights in one format: safetensors if it has them."""
    paths = [PurePosixPath(file_name) for file_name in sizes if not file_name.startswith(_EXPORT_DIRECTORIES)]
    safetensors_directories = {path.parent for path in paths if path.suffix == ".safetensors"}
    return [
        str(path)
        for path in paths
        if path.suffix in (*_METADATA_SUFFIXES, ".safetensors")
        or (path.match("*pytorch_model*.bin") and path.parent not in safetensors_directories)
    ]


def _describe_failure(error: Exception, repository: str, cached_directory: Path | None) -> str:
    if isinstance(error, GatedRepoError):
        return f"is gated. Request access at https://huggingface.co/{repository}, then run `hf auth login`."
    if isinstance(error, RevisionNotFoundError):
        return "names a revision that its repository does not have."
    if isinstance(error, RepositoryNotFoundError):
        return "is not on the hub. Check the name; for a private model, run `hf auth login`."
    if cached_directory is None:
        return "is not cached and could not be downloaded. Check the name, connect to download it, or name a directory."
    if isinstance(error, CachedRepoTreeNotFoundError):
        return (
            "is cached without its file listing, so it may be incomplete, and the hub is unreachable. "
            f"Connect once, or name its directory to use it as it is: {cached_directory}"
        )
    return "has missing or truncated files in the cache, which could not be downloaded. Connect once to complete it."
