import contextlib

import optuna
import pandas as pd
import pytest
import synthetic_corpora

from otnn.corpora.transfer_data import TransferData
from otnn.runs import fitting
from otnn.tuning.records import STUDY_FILE, StudyRecord
from otnn.tuning.study import MAX_CRASH_COUNT
from otnn.tuning.trial import TrialJob

TUNE_COMMAND = ("tune", "--source", "big", "--target", "small")
DEFAULT_VALUES = {"ot.k": 20, "ot.alpha": 0.05, "ot.beta": 10.0, "ot.epsilon": 0.2, "ot.lambda": 0.5}


def build_learning_rate_space(*choices):
    return {"tune.space": {"train.learning_rate": {"choices": list(choices)}}}


def read_study(workspace):
    (directory,) = workspace.list_cache_entries("studies")
    return StudyRecord.read(directory / STUDY_FILE)


def get_storage_url(workspace):
    return f"sqlite:///{workspace.root / 'optuna.db'}"


def test_resumed_study_equals_uninterrupted_study(workspace, template, tmp_path):
    for trial_count in (2, 2, 4):  # --trials is the total, not an increment.
        workspace.run_otnn(*TUNE_COMMAND, "--trials", trial_count)
        assert len(read_study(workspace).trials) == trial_count
        assert len(workspace.search_runs("trial")) == trial_count
    uninterrupted_workspace = template.copy_to(tmp_path / "uninterrupted")
    uninterrupted_workspace.run_otnn(*TUNE_COMMAND, "--trials", 4)

    trial_params = [trial.params for trial in read_study(workspace).trials]
    assert trial_params == [trial.params for trial in read_study(uninterrupted_workspace).trials]
    assert trial_params[0] == DEFAULT_VALUES
    assert len({params["ot.alpha"] for params in trial_params}) == 4
    assert [len(workspace.list_cache_entries(kind)) for kind in ("vectors", "tokens", "neighbors")] == [2, 2, 1]

    (parent_run,) = workspace.search_runs("study")
    parent_run_id = parent_run.info.run_id
    assert {run.data.tags["mlflow.parentRunId"] for run in workspace.search_runs("trial")} == {parent_run_id}
    artifact_paths = {artifact.path for artifact in workspace.get_mlflow_client().list_artifacts(parent_run_id)}
    assert {"history.png", "importances.png"} <= artifact_paths
    (study_name,) = optuna.get_all_study_names(get_storage_url(workspace))
    study = optuna.load_study(study_name=study_name, storage=get_storage_url(workspace))
    assert study.metric_names == ["validation auroc"]


def test_study_key_covers_data_settings_and_ranges_but_not_test_labels(workspace):
    def tune_and_count_studies(*options):
        workspace.run_otnn(*TUNE_COMMAND, "--trials", 1, "--set", "train.max_steps=2", *options)
        return len(optuna.get_all_study_names(get_storage_url(workspace)))

    assert tune_and_count_studies() == 1
    assert tune_and_count_studies("--set", "seeds=[5]") == 1
    assert tune_and_count_studies("--set", "ot.theta_t=2") == 2
    assert tune_and_count_studies("--set", "tune.space={ot.beta: {low: 3, high: 30}}") == 3

    workspace.run_stages("splits")
    (rows_path,) = workspace.root.glob("build/splits/*/*/target/rows.parquet")
    rows = pd.read_parquet(rows_path)
    for split_name, expected_study_count in (("test", 3), ("validation", 4)):
        split_rows = rows[rows["part"] == split_name]
        flipped_rows = [(row.text, ("abuse", "fine")[row.label]) for row in split_rows.itertuples()]
        path = synthetic_corpora.write_labeled_csv(workspace.root / f"{split_name}.csv", flipped_rows)
        workspace.run_otnn("data", "add", "small", path, "--append")
        assert tune_and_count_studies() == expected_study_count


def test_study_prunes_weak_trials_and_isolates_divergence(workspace):
    space = build_learning_rate_space(2e-3, 4e-3, 5e-3, 1e-7, 2e-7, 3e-7, 1e30)
    workspace.set_params(space | {"tune.objective": "loss"})

    workspace.run_otnn(*TUNE_COMMAND, "--trials", 99, "--method", "target-ft")

    trials = read_study(workspace).trials
    trials_by_learning_rate = {trial.params["train.learning_rate"]: trial for trial in trials}
    assert len(trials) == len(trials_by_learning_rate) == 8
    assert trials_by_learning_rate[1e30].state == "fail"
    assert "diverged" in trials_by_learning_rate[1e30].reason
    pruned_trials = [trial for trial in trials if trial.state == "pruned"]
    assert len(pruned_trials) >= 2
    assert any(len(trial.intermediate_values) < len(trials[0].intermediate_values) for trial in pruned_trials)
    assert not list((workspace.project.cache.root / "work").iterdir())


def test_cross_validated_trial_is_scored_on_all_labeled_rows(workspace):
    workspace.set_params(build_learning_rate_space(3e-3) | {"train.learning_rate": 1e-8, "tune.objective": "auroc"})
    options = ("--trials", 2, "--method", "target-ft", "--set", "tune.cross_validate=true")

    result = workspace.run_otnn(*TUNE_COMMAND, *options)

    study = read_study(workspace)
    trial = optuna.load_study(study_name=study.name, storage=get_storage_url(workspace)).trials[1]
    (data_directory,) = workspace.list_cache_entries("pairs")
    assert len(trial.user_attrs["probabilities"]) == len(TransferData.load(data_directory).labeled_rows)
    assert trial.value > 0.75  # Probabilities that were misaligned with the labels would score about 0.5.
    assert study.selected_values == {"train.learning_rate": 3e-3}
    assert "out-of-fold auroc" in result.stderr


def test_study_isolates_out_of_memory_trial(workspace):
    workspace.set_params({"tune.space": {"cnn.width": {"choices": [8, 10**13]}}, "cnn.width": 4})

    workspace.run_otnn(*TUNE_COMMAND, "--trials", 3, "--method", "cnn")

    (failed_trial,) = [trial for trial in read_study(workspace).trials if trial.state == "fail"]
    assert failed_trial.params == {"cnn.width": 10**13}
    assert "memory" in failed_trial.reason


def test_study_isolates_cublas_allocation_failure(workspace, monkeypatch):
    fit_scorer = fitting.fit_scorer

    def fail_for_one_value(spec, task):
        if spec.settings.train.max_steps == 1:
            raise RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`")
        return fit_scorer(spec, task)

    monkeypatch.setattr(fitting, "fit_scorer", fail_for_one_value)
    workspace.set_params({"tune.space": {"train.max_steps": {"choices": [2]}}, "train.max_steps": 1})

    workspace.run_otnn(*TUNE_COMMAND, "--trials", 2, "--method", "target-ft")

    first_trial, second_trial = read_study(workspace).trials
    assert "out of memory" in first_trial.reason
    assert second_trial.state == "complete"


@pytest.mark.parametrize(("exception", "expected_state"), [(KeyboardInterrupt, "complete"), (SystemExit, "fail")])
def test_trial_fails_after_repeated_crashes_but_not_interruptions(exception, expected_state, workspace):
    def raise_exception(job, context):
        raise exception

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TrialJob, "run", raise_exception)
        for _ in range(MAX_CRASH_COUNT):
            with contextlib.suppress(SystemExit):
                workspace.run_otnn(*TUNE_COMMAND, "--trials", 2, status=130)
    workspace.run_otnn(*TUNE_COMMAND, "--trials", 2)

    assert [trial.state for trial in read_study(workspace).trials] == [expected_state, "complete"]


def test_selected_values_reach_train_stage_and_report(workspace):
    overrides = {"train.learning_rate": 1e-8, "tune.trials": 1, "tune.objective": "loss"}
    workspace.set_params(build_learning_rate_space(3e-3) | overrides)
    workspace.run_stages("train")
    assert [entry.name for entry in workspace.run_index.entries] == ["otnn", "constant"]
    stage_inputs = (workspace.root / "build/inputs/tune.json").read_text()

    assert "replaces the defaults" in workspace.run_otnn(*TUNE_COMMAND, "--trials", 2).stdout
    workspace.run_stages("report")

    assert (workspace.root / "build/inputs/tune.json").read_text() != stage_inputs
    runs = {entry.name: workspace.run_index.get_run(entry) for entry in workspace.run_index.entries}
    learning_rates = {name: run.settings.get("train.learning_rate") for name, run in runs.items()}
    assert learning_rates == {"otnn": 3e-3, "otnn-untuned": 1e-8, "constant": None}

    tuned_score, untuned_score = (100 * runs[name].metrics.test["macro_f1"] for name in ("otnn", "otnn-untuned"))
    assert tuned_score > untuned_score + 1
    (table_path,) = (workspace.root / "build/report").rglob("tuning-big-to-small.csv")
    report_row = pd.read_csv(table_path, index_col="method").loc["otnn"]
    assert report_row["tuned macro-F1"] == pytest.approx(tuned_score, abs=0.06)
    assert report_row["untuned macro-F1"] == pytest.approx(untuned_score, abs=0.06)
    assert str(3e-3) in report_row["verdict"]


def test_optuna_dashboard_opens_study_storage(workspace):
    dashboard = pytest.importorskip("optuna_dashboard", reason="the dashboard extra is not installed")
    from werkzeug.test import Client

    workspace.run_otnn(*TUNE_COMMAND, "--trials", 2)

    client = Client(dashboard.wsgi(get_storage_url(workspace)))
    (summary,) = client.get("/api/studies").json["study_summaries"]
    assert summary["study_name"] == read_study(workspace).name
    assert len(client.get(f"/api/studies/{summary['study_id']}?after=0").json["trials"]) == 2
