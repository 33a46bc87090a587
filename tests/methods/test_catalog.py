"""The settings and rows that each method reads, and therefore its runs' cache keys."""

from dataclasses import replace

import synthetic_corpora
from training_helpers import create_spec


def test_run_key_depends_only_on_inputs_that_method_reads(tmp_path, encoder, data):
    def compute_key(name, overrides=(), run_data=data, seed=0):
        return create_spec(tmp_path, encoder, name, run_data, overrides, seed).key

    other_source_data = replace(data, source=synthetic_corpora.create_transfer_data(noise=0.5).source)
    assert compute_key("target-ft") == compute_key("target-ft", {"ot.k": 3})
    assert compute_key("target-ft") == compute_key("target-ft", run_data=other_source_data)
    assert compute_key("mixed-ft") == compute_key("mixed-ft", {"ot.beta": 3})
    distinct_keys = {
        compute_key("otnn"),
        compute_key("otnn", {"ot.k": 3}),
        compute_key("otnn", run_data=other_source_data),
        compute_key("otnn", seed=1),
        compute_key("otnn-sloss"),
    }
    assert len(distinct_keys) == 5
