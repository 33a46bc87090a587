"""What a training run and a study show in MLflow."""

import json

import pytest
from sklearn.metrics import precision_recall_fscore_support, recall_score
from synthetic_runs import SyntheticBuild

from otnn.core.labels import LabelSchema
from otnn.tracking.runs import log_run
from otnn.tracking.studies import log_study
from otnn.tuning.records import STUDY_FILE, StudyRecord, TrialRecord


def log_synthetic_run(store, directory, **pair_options):
    build = SyntheticBuild(directory).add_pair("big", "small", **pair_options).add_entry("otnn", seeds=[0])
    run = build.run_index.get_run(build.run_index.entries[0])
    return run, store.client.get_run(log_run(store, run))


def test_run_shows_precision_recall_positives_intervals_and_row_counts(store, tmp_path):
    run, logged_run = log_synthetic_run(store, tmp_path)

    rows, metrics = run.read_scored_rows("test"), logged_run.data.metrics
    precision, recall, f1, _ = precision_recall_fscore_support(rows["label"], rows["prediction"], average="binary")
    assert (metrics["test_precision"], metrics["test_recall"]) == pytest.approx((precision, recall))
    assert metrics["test_f1_low"] < f1 < metrics["test_f1_high"]
    summary = f"precision {100 * precision:.1f}, recall {100 * recall:.1f}, {rows['label'].sum()} positives"
    assert summary in logged_run.data.tags["mlflow.note.content"]
    assert summary in logged_run.data.tags["test_scores"]
    profiles = {item.dataset.name: json.loads(item.dataset.profile) for item in logged_run.inputs.dataset_inputs}
    assert profiles["small"] == {"num_rows": 190, "train": 40, "validation": 30, "test": 120}
    assert metrics["source_row_count"] == profiles["big"]["num_rows"] == 52


def test_multiclass_run_shows_each_class_whatever_its_name(store, tmp_path):
    labels = LabelSchema(("ok", "a+b", "a?b", "<img src=x>/../."), ("a+b",))
    run, logged_run = log_synthetic_run(store, tmp_path, labels=labels)

    rows = run.read_scored_rows("test")
    expected_recalls = recall_score(rows["label"], rows["prediction"], average=None)
    metrics = logged_run.data.metrics
    recalls = [metrics[name] for name in metrics if name.startswith("classes_test_") and name.endswith("_recall")]
    assert sorted(recalls) == pytest.approx(sorted(expected_recalls))
    assert metrics["classes_test_ok_recall"] == pytest.approx(expected_recalls[0])
    description = logged_run.data.tags["mlflow.note.content"]
    assert description.count("- a+b: F1 ") == 2
    assert "<img" not in description


def test_grown_study_shows_its_best_trial_and_each_point_once(store, tmp_path):
    outcomes = [("complete", 0.6), ("pruned", 0.1), ("complete", 0.8), ("complete", 0.7), ("pruned", 0.2)]
    trials = [
        TrialRecord(
            number=number,
            state=state,
            value=value,
            params={"ot.alpha": number / 10},
            steps=[],
            reason="",
            started=number,
            finished=number + 1,
        )
        for number, (state, value) in enumerate(outcomes)
    ]
    fields = {"format": 1, "name": "s", "title": "s", "note": "", "objective": "auroc", "wins": None, "values": {}}
    for trial_count, best_number in ((2, 0), (5, 2)):
        StudyRecord(best=best_number, trials=trials[:trial_count], **fields).write(tmp_path / STUDY_FILE)
        log_study(store, tmp_path)
        (study_run,) = store.client.search_runs([store.experiment_id], "tags.kind = 'study'")
        assert study_run.data.metrics["best_auroc"] == trials[best_number].value
        assert study_run.data.tags["best.ot.alpha"] == str(best_number / 10)

    history = store.client.get_metric_history(study_run.info.run_id, "trial_auroc")
    assert sorted((point.step, point.value) for point in history) == [(0, 0.6), (2, 0.8), (3, 0.7)]
