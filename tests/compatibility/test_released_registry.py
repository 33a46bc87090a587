"""The registry, the promotion history and the logged models of a project that the released code made.

Its model `chat` has three versions. Versions 3, 2 and 1 were promoted in that order, then the last was rolled back.
"""

import contextlib
import json
import re
import sys
from pathlib import Path

import mlflow.pyfunc
import pytest
from compatibility.support import (
    EXPECTED,
    TEXTS,
    assert_predictions_match,
    create_mlflow_client,
    read_json,
    run_otnn,
    run_subprocess,
    search_runs,
)

import otnn

REGISTRY = EXPECTED["registry"]
CHAMPION, PREVIOUS_CHAMPION = REGISTRY["versions"]["2"], REGISTRY["versions"]["3"]
# `otnn predict` and the logged model have no precision option, and use bf16 where the processor has it.
BF16_TOLERANCE = 0.01
PYFUNC_SCRIPT = """
import json, sys
import mlflow.pyfunc

predictions = mlflow.pyfunc.load_model("models:/chat@champion").predict(json.loads(sys.argv[1]))
print(json.dumps({"rows": predictions.to_dict("records"), "package_file": sys.modules["otnn"].__file__}))
"""


def get_aliases(project):
    aliases = create_mlflow_client(project).get_registered_model("chat").aliases
    return {alias: int(version) for alias, version in aliases.items()}


def read_history(project):
    return read_json(project / "promoted" / "chat" / "history.json")["events"]


def load_registered_model(project, reference):
    with contextlib.chdir(project):
        return otnn.load(reference, "cpu", "fp32")


def assert_rows_match_champion(rows):
    expected_scores = [probabilities[1] for probabilities in CHAMPION["probabilities"]]
    assert [row["score"] for row in rows] == pytest.approx(expected_scores, abs=BF16_TOLERANCE)
    assert [row["prediction"] for row in rows] == CHAMPION["labels"]


def test_models_command_lists_released_aliases_and_history(released_project):
    lines = run_otnn(released_project, "models").splitlines()

    for alias, version in REGISTRY["aliases"].items():
        assert any(re.match(rf"\W*{version}\b.*\b{alias}\b", line) for line in lines), alias
    event_lines = [line for line in lines if re.search(r"\d{4}-\d\d-\d\d", line)]
    for line, event in zip(event_lines, REGISTRY["history"], strict=True):
        assert re.search(rf"{event['action']}\D+{event['version']}\b", line)
        assert event["note"] in line
    assert get_aliases(released_project) == REGISTRY["aliases"]
    assert read_history(released_project) == REGISTRY["history"]


def test_models_command_versions_released_champions_and_completes_their_scores(released_project):
    output = run_otnn(released_project, "models")

    # Version 3's run stored neither precision nor recall, and 32.8 as its baseline; its promotion noted 33.8.
    assert re.search(r"^3 +test +95\.7 \(.*\) +91\.7 +100\.0 +22 +95\.6 +33\.8$", output, re.MULTILINE)
    staged_paths = run_subprocess(released_project, "git", "diff", "--cached", "--name-only").split()
    dvc_paths = {f"promoted/chat/{event['key']}.dvc" for event in REGISTRY["history"]}
    assert set(staged_paths) == {".gitignore", "promoted/chat/history.json", *dvc_paths}
    assert not run_subprocess(released_project, "git", "ls-files", "--others", "--exclude-standard", "promoted")


def test_registered_versions_reproduce_probabilities(released_project):
    for version, expected in REGISTRY["versions"].items():
        assert_predictions_match(load_registered_model(released_project, f"models:/chat/{version}"), expected)


def test_predict_command_reproduces_champion_scores(released_project, tmp_path):
    input_path, output_path = tmp_path / "input.jsonl", tmp_path / "output.jsonl"
    input_path.write_text("".join(json.dumps({"text": text}) + "\n" for text in TEXTS))

    run_otnn(released_project, "predict", "chat", input_path, "--out", output_path)

    assert_rows_match_champion([json.loads(line) for line in output_path.read_text(encoding="utf-8").splitlines()])


def test_rollback_restores_previous_released_champion(released_project):
    run_otnn(released_project, "rollback", "chat")

    assert get_aliases(released_project)["champion"] == 3
    assert_predictions_match(load_registered_model(released_project, "chat"), PREVIOUS_CHAMPION)
    *earlier_events, last_event = read_history(released_project)
    assert earlier_events == REGISTRY["history"]
    assert (last_event["action"], last_event["version"]) == ("rollback", 3)


def test_released_promoted_directory_restores_deleted_registry(restored_project):
    assert_predictions_match(load_registered_model(restored_project, "chat"), CHAMPION)
    assert read_history(restored_project) == REGISTRY["history"]


def test_logged_model_runs_bundled_code_in_new_process(released_project, monkeypatch):
    run_otnn(released_project, "models")  # Updates MLflow's absolute paths after the move.
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{released_project / 'mlflow.db'}")

    output = run_subprocess(released_project, sys.executable, "-c", PYFUNC_SCRIPT, json.dumps(TEXTS))

    result = json.loads(output.splitlines()[-1])
    assert Path(result["package_file"]).resolve() != Path(otnn.__file__).resolve()
    assert_rows_match_champion(result["rows"])


def test_logged_model_runs_current_code_if_already_imported(released_project, monkeypatch):
    run_otnn(released_project, "models")  # Updates MLflow's absolute paths after the move.
    model_directory = create_mlflow_client(released_project).get_model_version_download_uri("chat", "2")
    monkeypatch.setattr(sys, "path", sys.path.copy())  # MLflow prepends the bundled code's directory.

    predictions = mlflow.pyfunc.load_model(model_directory).predict(TEXTS)

    assert sys.modules["otnn"] is otnn
    assert_rows_match_champion(predictions.to_dict("records"))


def test_released_project_keeps_champion_and_trains_again(released_project):
    released_run_ids = {run.info.run_id for run in search_runs(released_project, "run")}
    run_otnn(released_project, "init", "--set", "seeds=[1]", "--set", "methods=[otnn]")

    run_subprocess(released_project, "dvc", "repro")

    runs = search_runs(released_project, "run")
    assert released_run_ids < {run.info.run_id for run in runs}
    new_methods = {run.data.params["method"] for run in runs if run.data.params["seed"] == "1"}
    assert new_methods == {"otnn"}
    aliases = get_aliases(released_project)
    assert aliases["champion"] == REGISTRY["aliases"]["champion"]
    assert str(aliases["challenger"]) not in REGISTRY["versions"]
    assert_predictions_match(load_registered_model(released_project, "chat"), CHAMPION)
    assert read_history(released_project) == REGISTRY["history"]

    run_otnn(released_project, "promote", "chat")

    assert get_aliases(released_project)["champion"] == aliases["challenger"]
    *earlier_events, last_event = read_history(released_project)
    assert earlier_events == REGISTRY["history"]
    assert (last_event["action"], last_event["version"]) == ("promote", aliases["challenger"])


def test_register_stage_adds_estimates_and_links_to_released_store(released_project):
    client = create_mlflow_client(released_project)
    run_id = client.get_model_version("chat", "2").run_id
    released_metrics = client.get_run(run_id).data.metrics

    run_otnn(released_project, "stage", "register")

    run, version = client.get_run(run_id), client.get_model_version("chat", "2")
    metrics = run.data.metrics
    assert metrics.items() >= released_metrics.items()
    precision, recall = metrics["test_precision"], metrics["test_recall"]
    assert metrics["test_f1"] == pytest.approx(2 * precision * recall / (precision + recall))
    assert metrics["test_f1_low"] < metrics["test_f1"] < metrics["test_f1_high"]
    assert "champion" in run.data.tags["alias"]
    assert f"recall {100 * recall:.1f}" in version.tags["test_scores"]
    assert "| --- |" not in version.description
    assert client.get_logged_model(version.source.removeprefix("models:/")).params == run.data.params
