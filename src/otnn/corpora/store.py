"""Reading a corpus from a project's data directory."""

from pathlib import Path

from otnn.base.record import BASE_NAME
from otnn.corpora.base_corpus import read_base_corpus
from otnn.corpora.builtin_readers import read_builtin_corpus
from otnn.corpora.catalog import BUILTIN_CORPORA, DATASETS, get_dataset_name, list_stored_corpora
from otnn.corpora.corpus import Corpus
from otnn.corpora.records import OPTIONS_FILE
from otnn.corpora.user_corpus import read_user_corpus
from otnn.errors import OtnnError, build_unknown_name_error


def read_corpus(data_directory: Path, name: str) -> Corpus:
    """Parse the built-in or user corpus `name` from its subdirectory of `data_directory`."""
    # A user corpus can have a name that became a built-in one after it was stored.
    if name in BUILTIN_CORPORA and not (data_directory / name / OPTIONS_FILE).is_file():
        dataset = DATASETS[get_dataset_name(name)]
        paths = [data_directory / dataset.name / file.name for file in dataset.files]
        if not all(path.is_file() for path in paths):
            raise OtnnError(f"The corpus '{name}' is not in this project. {dataset.fetch_instructions}")
        return read_builtin_corpus(name, paths)
    stored_names = list_stored_corpora(data_directory)
    if name == BASE_NAME and name not in stored_names:
        return read_base_corpus()
    if name not in stored_names:
        remedy = "Add your own with `otnn data add NAME FILE`."
        raise build_unknown_name_error("corpus", name, {*BUILTIN_CORPORA, *stored_names}, remedy)
    return read_user_corpus(name, data_directory / name)
