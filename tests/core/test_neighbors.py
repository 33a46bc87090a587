import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from otnn.core import neighbors
from otnn.core.arrays import normalize_rows


@given(st.integers(0, 999), st.integers(1, 40))
def test_nearest_neighbors_match_full_sort(seed, k):
    generator = np.random.default_rng(seed)
    queries, reference_embeddings = (
        normalize_rows(generator.normal(size=(rows, 8)).astype(np.float32)) for rows in (7, 30)
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(neighbors, "_MAX_SIMILARITIES_PER_BLOCK", 64)
        indices, cosines = neighbors.find_nearest_neighbors(queries, reference_embeddings, k)
    similarity = queries @ reference_embeddings.T
    assert cosines == pytest.approx(-np.sort(-similarity, axis=1)[:, :k], abs=1e-5)
    assert cosines == pytest.approx(np.take_along_axis(similarity, indices, axis=1), abs=1e-5)


def test_count_votes_applies_weights():
    labels, cosines = np.array([[1, 0, 0]]), np.array([[0.9, 0.3, 0.2]])
    assert neighbors.count_votes(labels, 2).tolist() == [[2, 1]]
    assert neighbors.count_votes(labels, 2, cosines).tolist() == [[0.5, 0.9]]
