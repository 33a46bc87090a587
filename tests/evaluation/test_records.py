from pathlib import Path

import pytest
from sklearn.metrics import f1_score

from otnn.evaluation.records import compute_experiment_id, read_record, write_record

RECORD_PATHS = sorted((Path(__file__).parents[2] / "results").glob("*.jsonl"))


@pytest.mark.parametrize("record_path", RECORD_PATHS, ids=lambda path: path.stem)
def test_published_record_keeps_its_bytes_and_id_after_round_trip(record_path, tmp_path):
    experiment = read_record(record_path)
    write_record(experiment, tmp_path / "copy.jsonl")
    assert (tmp_path / "copy.jsonl").read_bytes() == record_path.read_bytes()
    assert record_path.stem.endswith(f"-{compute_experiment_id(experiment)}")


def test_early_record_gets_best_constant_macro_f1():
    [record_path] = [path for path in RECORD_PATHS if path.stem == "9-olid-65f0e77a"]
    entry = read_record(record_path).entries[0]
    labels = [1] * 240 + [0] * 620  # The test rows of OLID's level A.
    assert entry.constant_scores["test"]["macro_f1"] == pytest.approx(f1_score(labels, [1] * 860, average="macro"))
    assert entry.get_constant_score("macro_f1", "test") == pytest.approx(f1_score(labels, [0] * 860, average="macro"))
