"""Telling the files that otnn wrote in `data/` from a user's, which no command may remove."""

from pathlib import Path

from otnn.corpora.catalog import DATASETS

IGNORED_FILE_NAMES = (".DS_Store", "Thumbs.db")
"""Must agree with the `.dvcignore` template."""


def list_user_files(path: Path) -> list[Path]:
    """Return the files at or below `path`, an entry of `data/`, that are no part of a stored corpus."""
    files = [path] if path.is_file() else sorted(file for file in path.rglob("*") if file.is_file())
    corpus_files = {path / name for name in _list_corpus_file_names(path)}
    return [file for file in files if file not in corpus_files and file.name not in IGNORED_FILE_NAMES]


def _list_corpus_file_names(directory: Path) -> list[str]:
    from otnn.corpora.records import OPTIONS_FILE, ROWS_FILE, ReadingOptions  # Imports NumPy.

    if directory.name in DATASETS:
        return [file.name for file in DATASETS[directory.name].files]
    if not (directory / OPTIONS_FILE).is_file():
        return []
    options = ReadingOptions.read(directory / OPTIONS_FILE)
    return [OPTIONS_FILE, *([file.file_name for file in options.files] if options.format == 1 else [ROWS_FILE])]
