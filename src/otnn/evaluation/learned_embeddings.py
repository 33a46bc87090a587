"""Cached embeddings of texts by a trained model."""

from pathlib import Path

import numpy as np

from otnn.inference.model import Model
from otnn.progress import ProgressCallback
from otnn.storage.cache import ArtifactCache
from otnn.storage.hashing import hash_values
from otnn.storage.versions import ENCODER_VERSION

_CHUNK_SIZE = 4096


def load_or_compute_embeddings(
    model: Model, corpus_name: str, texts: list[str], cache: ArtifactCache, progress: ProgressCallback
) -> np.ndarray:
    """Return unit-length embeddings of raw `texts`. `model` must have a card, which identifies it in the cache."""

    def write_embeddings(directory: Path) -> None:
        chunks = []
        for start in range(0, len(texts), _CHUNK_SIZE):
            chunk = model.embed(texts[start : start + _CHUNK_SIZE])
            chunks.append(chunk)
            progress(f"Embedding {corpus_name} with the trained model", start + len(chunk), len(texts))
        np.save(directory / "vectors.npy", np.concatenate(chunks))

    assert model.card
    key = hash_values(model.card.key, model.card.finished_at, texts, ENCODER_VERSION)
    return np.load(cache.get_or_build("learned", key, write_embeddings) / "vectors.npy")
