import pytest
import synthetic_corpora


@pytest.fixture(scope="session")
def data():
    return synthetic_corpora.create_transfer_data()


@pytest.fixture(scope="session")
def small_model_overrides():
    """Settings that scale each method's own layers and neighbor counts to the synthetic corpora."""
    return {
        "ce_knn.k": 3,
        "ce_knn.queries": 16,
        "cnn.width": 16,
        "cnn.filters": 8,
        "cnn.learning_rate": 0.02,
        "pretrand.units": 8,
        "pretrand.head_start": 1,
        "neighbors.grid": [3, 10],
    }
