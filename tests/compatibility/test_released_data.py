"""The corpus, the study and the published records that the released code stored."""

import re
import shutil

import optuna
import pandas as pd
import pytest
from compatibility.support import EXPECTED, FIXTURE_DIRECTORY, read_csv, read_json, run_otnn, search_runs

from otnn.corpora.transfer_data import TransferData
from otnn.corpora.user_corpus import AddOptions, add_user_corpus, read_user_corpus


def delete_derived_files(project):
    """Force the commands to parse and split `data/` again."""
    shutil.rmtree(project / "build")
    shutil.rmtree(project / ".otnn" / "cache")


def read_evaluation_rows(run_directory):
    return [(row["split"], row["id"], row["label"]) for row in read_csv(run_directory / "probabilities.csv")]


def test_appended_corpus_preserves_rows_and_labels(released_project):
    delete_derived_files(released_project)

    run_otnn(released_project, "stage", "corpora")

    rows = pd.read_parquet(released_project / "build" / "corpora" / "chat" / "rows.parquet")
    assert rows[["id", "text", "label"]].to_numpy().tolist() == EXPECTED["corpus"]["rows"]
    assert rows.loc[rows["text"] == EXPECTED["corpus"]["relabelled_text"], "label"].tolist() == [1]


def test_appended_corpus_preserves_splits(released_project, tmp_path):
    released_run = (released_project / "build/runs/forum-to-chat/target-ft/seed-0").rename(tmp_path / "released-run")
    new_run = tmp_path / "new-run"
    delete_derived_files(released_project)

    run_otnn(released_project, "train", "--target", "chat", "--method", "svm", "--out", new_run)

    new_rows, released_rows = set(read_evaluation_rows(new_run)), set(read_evaluation_rows(released_run))
    assert released_rows <= new_rows
    assert {split_name for split_name, _, _ in new_rows - released_rows} <= {"validation"}  # Out-of-fold rows.
    assert (new_run / "model" / "seen.txt").read_text() == (released_run / "model" / "seen.txt").read_text()
    new_data, released_data = (read_json(run / "run.json")["data"] for run in (new_run, released_run))
    assert new_data["target"]["hash"] == released_data["target"]["hash"]


def test_append_migrates_corpus_and_preserves_splits(released_project, tmp_path):
    def read_rows(directory):
        data = TransferData.split(None, read_user_corpus("chat", directory), None, 0)
        return set(data.target.rows[["id", "text", "label", "part"]].itertuples(index=False))

    released_directory, new_directory = released_project / "data" / "chat", tmp_path / "migrated"
    (tmp_path / "more.csv").write_text("text,label\nan entirely new comment,abuse\n")

    add_user_corpus("chat", tmp_path / "more.csv", new_directory, AddOptions(), released_directory)

    assert sorted(path.name for path in new_directory.iterdir()) == ["reading.json", "rows.parquet"]
    assert [row.text for row in read_rows(new_directory) ^ read_rows(released_directory)] == ["an entirely new comment"]


def test_released_study_opens_in_optuna(released_project):
    storage = f"sqlite:///{released_project / 'optuna.db'}"
    study = optuna.load_study(study_name=EXPECTED["study"]["name"], storage=storage)

    trials = [{"state": trial.state.name, "params": trial.params, "value": trial.value} for trial in study.trials]
    assert trials == EXPECTED["study"]["trials"]


def test_released_study_record_is_logged_to_new_store(restored_project):
    (study_run,) = search_runs(restored_project, "study")
    assert study_run.data.tags["optuna.study"] == EXPECTED["study"]["name"]
    trial_runs = sorted(search_runs(restored_project, "trial"), key=lambda run: run.info.start_time)
    for trial_run, trial in zip(trial_runs, EXPECTED["study"]["trials"], strict=True):
        assert trial_run.data.tags["mlflow.parentRunId"] == study_run.info.run_id
        assert trial_run.data.params == {name: str(value) for name, value in trial["params"].items()}
        assert trial_run.data.metrics["trial_auroc"] == pytest.approx(trial["value"])


@pytest.mark.parametrize("record_format", [1, 2])
def test_publish_renders_scores_of_released_record(released_project, record_format):
    record = EXPECTED["records"][str(record_format)]
    (released_project / "results").mkdir()
    record_path = released_project / "results" / record["file"]
    shutil.copyfile(FIXTURE_DIRECTORY / record["file"], record_path)

    run_otnn(released_project, "report", "--publish")

    assert record_path.read_bytes() == (FIXTURE_DIRECTORY / record["file"]).read_bytes()
    pages = [page for name in ("docs", "results") for page in (released_project / name).rglob("*.md")]
    lines = [line for page in pages for line in page.read_text(encoding="utf-8").splitlines()]
    for entry_name, scores in record["scores"].items():  # The project itself has no entries with these names.
        numbers = re.findall(r"\d+\.\d+", "\n".join(line for line in lines if entry_name in line))
        assert f"{100 * scores['f1']:.1f}" in numbers, entry_name
