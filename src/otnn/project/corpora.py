"""The corpora of a project: checking their names, adding a user's file, and removing or loading them."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from otnn.base.record import BASE_NAME
from otnn.corpora.catalog import BUILTIN_CORPORA, get_dataset_name, list_stored_corpora
from otnn.corpora.records import OPTIONS_FILE
from otnn.errors import OtnnError, build_unknown_name_error
from otnn.project.corpus_cache import get_parsed_corpus_directory
from otnn.project.data_store import store_corpus, sync_data_directory
from otnn.project.paths import Project

if TYPE_CHECKING:
    from otnn.corpora.corpus import Corpus
    from otnn.corpora.user_corpus import AddOptions


def require_known_corpora(project: Project, names: Iterable[str]) -> None:
    """Raise `OtnnError` unless each of `names` is built in or stored in the project."""
    known_names = {BASE_NAME, *BUILTIN_CORPORA, *list_stored_corpora(project.data_directory)}
    for name in names:
        if name not in known_names:
            advice = f"Add your own with `otnn data add {name} FILE`."
            raise build_unknown_name_error("corpus", name, known_names, advice)


def load_stored_corpora(project: Project) -> Iterator[tuple[str, "Corpus"]]:
    """Synchronize `data/`, then yield each of its corpora with its name."""
    sync_data_directory(project)
    from otnn.corpora.corpus import Corpus

    for name in list_stored_corpora(project.data_directory):
        yield name, Corpus.load(get_parsed_corpus_directory(project, name))


def add_corpus_file(
    project: Project, name: str, path: Path, options: "AddOptions", *, split_seed: int, append: bool, replace: bool
) -> str:
    """Store the labeled table at `path` as the corpus `name`, and return a summary of its rows.

    Raises:
        OtnnError: The table is invalid, `name` exists without `append` or `replace`, or `append` has no corpus.
    """
    from otnn.corpora.user_corpus import add_user_corpus, validate_corpus_name

    def write_corpus(directory: Path) -> str:
        _check_name_conflict(name, list_stored_corpora(project.data_directory), append, replace)
        previous_directory = corpus_directory if append else None
        return str(add_user_corpus(name, path, directory, options, previous_directory, split_seed))

    validate_corpus_name(name)
    corpus_directory = project.data_directory / name
    # A stored user corpus keeps its name, also if that has since become a built-in one.
    if name.lower() in (BASE_NAME, *BUILTIN_CORPORA) and not (corpus_directory / OPTIONS_FILE).is_file():
        kind = "the packaged model" if name.lower() == BASE_NAME else "a built-in corpus"
        raise OtnnError(f"'{name}' is the name of {kind}. Choose another, such as 'my-{name}'.")
    if path.resolve().is_relative_to(corpus_directory.resolve()):
        raise OtnnError(f"{path} is inside data/{name}, which this command replaces. Add a copy from outside data/.")
    return store_corpus(project, name, write_corpus)


def remove_corpus(project: Project, name: str) -> None:
    """Remove `data/NAME`, and record that in `data.dvc`.

    Raises:
        OtnnError: No such corpus is stored, or its directory has a file of the user's.
    """

    def write_empty_directory(directory: Path) -> None:
        stored_names = list_stored_corpora(project.data_directory)
        if name not in stored_names:
            raise build_unknown_name_error("corpus", name, stored_names)
        if name != get_dataset_name(name):
            raise OtnnError(f"'{name}' is part of '{get_dataset_name(name)}'. Remove that corpus instead.")
        directory.mkdir()

    store_corpus(project, name, write_empty_directory)


def _check_name_conflict(name: str, stored_names: list[str], append: bool, replace: bool) -> None:
    # Names that differ only in case would share a directory on a case-insensitive file system.
    matches = [stored_name for stored_name in stored_names if stored_name.casefold() == name.casefold()]
    is_update = matches == [name] and (append or replace)
    if matches and not is_update:
        raise OtnnError(f"The corpus '{matches[0]}' exists. Use that name with --append or --replace, or another.")
    if append and not matches:
        raise OtnnError(f"There is no corpus '{name}' to append to. Check the name, or omit --append.")
