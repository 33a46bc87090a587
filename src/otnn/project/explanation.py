"""Explanation of a prediction by the nearest training rows in a project's corpora."""

from collections.abc import Iterator

from otnn.base.record import BASE_NAME
from otnn.corpora.corpus import Corpus
from otnn.errors import OtnnError
from otnn.evaluation.explanation import find_nearest_training_rows
from otnn.evaluation.neighborhoods import Neighbor
from otnn.inference.model import Model
from otnn.progress import ProgressCallback
from otnn.project.corpus_cache import get_parsed_corpus_directory
from otnn.project.data_store import sync_data_directory
from otnn.project.paths import Project


def iterate_corpus_neighbors(
    project: Project, model: Model, text: str, k: int, progress: ProgressCallback
) -> Iterator[tuple[Corpus, list[Neighbor]]]:
    """Return an iterator over the model's target and source, each with its `k` training rows nearest to `text`.

    A corpus is embedded only when the iterator reaches it, so the target's rows do not wait for a large source.

    Raises:
        OtnnError: The model was not trained in a project, has no embeddings, or a corpus lacks its training rows.
    """
    if not model.card:
        raise OtnnError("This model does not name its corpora: it was not trained in a project.")
    sync_data_directory(project)
    (query_embedding,) = model.embed([text])

    def search_corpus(corpus_name: str) -> tuple[Corpus, list[Neighbor]]:
        corpus = Corpus.load(get_parsed_corpus_directory(project, corpus_name))
        return corpus, find_nearest_training_rows(model, query_embedding, corpus, k, project.cache, progress)

    names = [metadata.name for _, metadata in model.card.data.iterate_corpora()]
    is_base_a_corpus = (project.data_directory / BASE_NAME).is_dir()
    return (search_corpus(name) for name in names if name != BASE_NAME or is_base_a_corpus)
