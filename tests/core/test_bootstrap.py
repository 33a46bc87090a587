import numpy as np
import pytest

from otnn.core.bootstrap import bootstrap_statistic, compute_percentile_interval


def test_bootstrap_interval_matches_standard_error():
    values = np.random.default_rng(0).normal(size=400)
    low, high = compute_percentile_interval(bootstrap_statistic(lambda rows: values[rows].mean(), 400), 0.9)
    assert high - low == pytest.approx(2 * 1.645 * values.std() / 20, rel=0.1)
