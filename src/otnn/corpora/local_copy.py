"""Locating a user's copy of a built-in corpus."""

from pathlib import Path

from otnn.corpora.builtin_readers import read_builtin_corpus
from otnn.corpora.catalog import Dataset
from otnn.errors import OtnnError
from otnn.storage.hashing import hash_file, hash_values


def find_local_files(dataset: Dataset, local_path: Path) -> list[Path]:
    """Return the files of `dataset` at `local_path`, in catalog order. Each candidate is validated by parsing it.

    Raises:
        OtnnError: No candidate is valid, or several are.
    """
    search_path = _resolve_search_path(dataset, local_path)
    candidates = _list_candidates(dataset, search_path)
    valid_candidates = []
    cause = f"{search_path} contains no CSV file."
    for paths in candidates:
        try:
            read_builtin_corpus(dataset.name, paths)
        except OtnnError as error:
            cause = str(error) if len(candidates) == 1 else f"No CSV file in {search_path} has its columns and labels."
        else:
            valid_candidates.append(paths)
    if not valid_candidates:
        raise OtnnError(f"{local_path} is not a copy of {dataset.name}: {cause} Give --from the corpus's own file.")
    if len(valid_candidates) > 1:
        names = ", ".join(paths[0].name for paths in valid_candidates)
        raise OtnnError(f"Several files in {search_path} could be {dataset.name} ({names}). Give --from one of them.")
    return valid_candidates[0]


def hash_local_files(dataset: Dataset, local_path: Path) -> str:
    """Hash the content of every file that `find_local_files` would consider, without parsing any."""
    candidates = _list_candidates(dataset, _resolve_search_path(dataset, local_path))
    return hash_values([[hash_file(path) for path in paths] for paths in candidates])


def _resolve_search_path(dataset: Dataset, local_path: Path) -> Path:
    if not local_path.exists():
        raise OtnnError(f"{local_path} does not exist. Give --from the corpus's file or its directory.")
    subdirectory = local_path / dataset.name
    return subdirectory if subdirectory.is_dir() else local_path


def _list_candidates(dataset: Dataset, search_path: Path) -> list[list[Path]]:
    """Return each list of files that could be `dataset`."""
    if len(dataset.files) > 1:
        directory = search_path if search_path.is_dir() else search_path.parent
        paths = [directory / file.name for file in dataset.files]
        if missing_names := [path.name for path in paths if not path.is_file()]:
            remedy = f"Give --from the directory of {dataset.name}'s files."
            raise OtnnError(f"{directory} lacks {', '.join(missing_names)}. {remedy}")
        return [paths]
    if not search_path.is_dir():
        return [[search_path]]
    canonical_path = search_path / dataset.files[0].name
    if canonical_path.is_file():
        return [[canonical_path]]
    return [[path] for path in sorted(search_path.glob("*.csv")) if path.is_file()]
