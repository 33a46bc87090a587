"""Explanation of a prediction by the training rows that are nearest in the model's embedding space."""

import numpy as np

from otnn.core.neighbors import find_nearest_neighbors
from otnn.corpora.corpus import Corpus
from otnn.errors import OtnnError
from otnn.evaluation.learned_embeddings import load_or_compute_embeddings
from otnn.evaluation.neighborhoods import LabeledText, Neighbor
from otnn.inference.model import Model
from otnn.progress import ProgressCallback
from otnn.storage.cache import ArtifactCache


def find_nearest_training_rows(
    model: Model, query_embedding: np.ndarray, corpus: Corpus, k: int, cache: ArtifactCache, progress: ProgressCallback
) -> list[Neighbor]:
    """Return the `k` rows of `corpus` that are nearest to `query_embedding`, among those that `model` trained on.

    Raises:
        OtnnError: `corpus` has none of the model's training rows.
    """
    rows = corpus.rows[[text_hash in model.training_hashes for text_hash in corpus.rows["key"].tolist()]]
    if rows.empty:
        raise OtnnError(f"This project's {corpus.name} has none of the rows that the model trained on.")
    embeddings = load_or_compute_embeddings(model, corpus.name, rows["text"].tolist(), cache, progress)
    (indices,), (cosines,) = find_nearest_neighbors(query_embedding[None], embeddings, k)
    return [
        Neighbor(LabeledText(row.id, corpus.labels.names[row.label], row.text), cosine)
        for row, cosine in zip(rows.iloc[indices].itertuples(), cosines.tolist(), strict=True)
    ]
