"""Parsed corpora of a project's data directory, cached by file content."""

from pathlib import Path

from otnn.base.record import BASE_NAME, read_base_record
from otnn.corpora.catalog import get_dataset_name
from otnn.project.paths import Project
from otnn.settings.schema import split_source_names
from otnn.storage.hashing import hash_directory_files, hash_values
from otnn.storage.source_hash import hash_source

# Parsing is cheap and deterministic, and runs are keyed by the parsed rows, so a source hash retrains nothing.
_PARSER_PACKAGES = ("corpora", "tabular", "text", "core")


def get_parsed_corpus_directory(project: Project, name: str) -> Path:
    """Return the cache entry of the corpus `name`, parsing it on a cache miss. Names joined by + are merged."""
    member_names = split_source_names(name)

    def write_corpus(directory: Path) -> None:
        from otnn.corpora.merging import merge_corpora
        from otnn.corpora.store import read_corpus

        members = [read_corpus(project.data_directory, member_name) for member_name in member_names]
        merge_corpora(members).save(directory)

    dataset_directories = [project.data_directory / get_dataset_name(member_name) for member_name in member_names]
    file_hashes = [hash_directory_files(directory) for directory in dataset_directories]
    base_key = read_base_record().key if BASE_NAME in member_names else None
    key = hash_values(name, file_hashes, base_key, hash_source(*_PARSER_PACKAGES))
    return project.cache.get_or_build("corpora", key, write_corpus)
