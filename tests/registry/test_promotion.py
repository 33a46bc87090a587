import json
import os
import random
import re
import shutil
from unittest.mock import patch

import mlflow
import pytest
import synthetic_corpora
from mlflow.cli import gc as collect_mlflow_garbage
from workspace import Workspace

import otnn
from otnn.runs.directory import Run
from otnn.storage.files import read_json, write_json

PREDICTION_SCRIPT = """
import json, sys, mlflow, pandas
rows = pandas.read_csv(sys.argv[1])
models = [mlflow.pyfunc.load_model(f"models:/small/{version}") for version in (1, 3)]
print(json.dumps([model.predict(rows)["score"].tolist() for model in models]))
"""


def predict_scores(workspace, model_reference):
    output_path = workspace.root / "scores.csv"
    workspace.run_otnn("predict", model_reference, "small.csv", "--out", output_path)
    return synthetic_corpora.read_csv(output_path)["score"].tolist()


def list_event_lines(workspace):
    return [line for line in workspace.run_otnn("models").stdout.splitlines() if " UTC " in line]


def test_history_records_promotions_and_survives_database_loss(registered_workspace, in_process_gate):
    workspace = registered_workspace
    assert "no champion" in workspace.run_expecting_error("predict", "small", "small.csv")
    workspace.run_otnn("promote", "small", "--version", 1)
    first_scores = predict_scores(workspace, "small")
    assert "90% interval" in workspace.run_otnn("promote", "small").stdout
    assert "already" in workspace.run_otnn("promote", "small").stdout
    second_scores = predict_scores(workspace, "small")
    assert first_scores != second_scores
    assert "worse than the champion" in workspace.run_expecting_error("promote", "small", "--version", 3)
    assert workspace.get_aliases()["champion"] == 2

    workspace.run_otnn("promote", "small", "--version", 3, "--force")
    assert "promote version 3. Forced. " in workspace.run_otnn("models").stdout
    assert "Forced" in workspace.get_mlflow_client().get_model_version("small", "3").tags["promote"]
    workspace.run_otnn("rollback", "small")
    assert "It was rolled back on 20" in workspace.run_expecting_error("promote", "small", "--version", 3)
    run_count = len(workspace.search_runs("run"))

    (workspace.root / "mlflow.db").unlink()
    shutil.rmtree(workspace.root / "mlruns")
    workspace.run_command("otnn", "stage", "register")
    # MLflow caches connections by URI, so this process needs a new path to see the new database.
    restored_workspace = Workspace(workspace.root.rename(workspace.root.with_name("restored")))
    assert predict_scores(restored_workspace, "small") == second_scores
    assert len(restored_workspace.search_runs("run")) == run_count
    restored_workspace.run_otnn("rollback", "small")
    assert predict_scores(restored_workspace, "small") == first_scores
    assert "no earlier champion" in restored_workspace.run_expecting_error("rollback", "small")


def test_registry_respects_aliases_set_in_mlflow(registered_workspace):
    workspace = registered_workspace
    client = workspace.get_mlflow_client()
    client.set_registered_model_alias("small", "champion", "1")
    client.set_registered_model_alias("small", "challenger", "3")
    workspace.run_otnn("stage", "register")
    assert workspace.get_aliases() == {"champion": 1, "challenger": 3}

    client.set_registered_model_alias("small", "champion", "2")
    assert "alias version 2" in workspace.run_otnn("models").stdout
    assert predict_scores(workspace, "small") == predict_scores(workspace, "models:/small/2")
    assert "cannot know whether another version" in workspace.run_otnn("rollback", "small").stdout
    assert workspace.get_aliases()["champion"] == 1


def test_copied_version_leaves_history_unchanged(registered_workspace):
    workspace = registered_workspace
    client = workspace.get_mlflow_client()
    client.set_registered_model_alias("small", "champion", "1")
    expected_events = list_event_lines(workspace)

    assert client.copy_model_version("models:/small/1", "small").version == 4
    assert list_event_lines(workspace) == expected_events
    client.set_registered_model_alias("small", "champion", "4")
    *earlier_events, last_event = list_event_lines(workspace)
    assert earlier_events == expected_events and "alias version 4." in last_event
    workspace.run_otnn("rollback", "small")
    assert workspace.get_aliases()["champion"] == 1


def test_version_is_promotable_after_its_run_is_garbage_collected(registered_workspace, in_process_gate):
    client = registered_workspace.get_mlflow_client()
    client.delete_run(client.get_model_version("small", "2").run_id)
    uri = client.tracking_uri
    with patch.dict(os.environ):
        collect_mlflow_garbage(["--backend-store-uri", uri, "--tracking-uri", uri], standalone_mode=False)
        mlflow.set_tracking_uri(None)

    assert "version 2 is now the champion" in registered_workspace.run_otnn("promote", "small").stdout
    assert list(registered_workspace.root.glob("promoted/small/*/predictions.csv"))


def test_deleted_version_stays_deleted(registered_workspace):
    client = registered_workspace.get_mlflow_client()
    client.delete_model_version("small", "2")

    assert "its versions were deleted" in registered_workspace.run_otnn("stage", "register").stdout
    assert sorted(int(version.version) for version in client.search_model_versions()) == [1, 3]
    assert registered_workspace.get_aliases() == {}


def test_damaged_weights_are_not_registered(registered_workspace):
    workspace = registered_workspace
    workspace.set_params({"registry.prefix": "new-"})  # No run has a version under this name yet.
    weights_path = workspace.root / "build/runs/big-to-small/otnn/seed-1/model/encoder/model.safetensors"
    weights_path.write_bytes(weights_path.read_bytes()[:-100])

    message = workspace.run_expecting_error("stage", "register")

    assert "does not load" in message and "It is not registered" in message
    assert [model.name for model in workspace.get_mlflow_client().search_registered_models()] == ["small"]


def test_models_command_shows_precision_recall_positives_and_best_constant(registered_workspace):
    run = Run(registered_workspace.root / "build/runs/big-to-small/otnn/seed-1")
    scores, labels = run.metrics.test, run.read_scored_rows("test")["label"]
    majority_share = labels.value_counts(normalize=True).max()

    output = registered_workspace.run_otnn("models").stdout

    (cells,) = re.findall(r"^2 +test +(.*)", output, re.MULTILINE)
    expected_scores = [100 * scores[name] for name in ("f1", "f1_low", "f1_high", "precision", "recall")]
    expected_cells = [
        *expected_scores,
        labels.sum(),
        100 * scores["macro_f1"],
        100 * majority_share / (1 + majority_share),
    ]
    assert [float(cell) for cell in re.findall(r"[\d.]+", cells)] == pytest.approx(expected_cells, abs=0.051)


def test_promote_on_file_uses_its_unseen_rows_and_floors(registered_workspace, in_process_gate):
    workspace = registered_workspace
    new_rows = synthetic_corpora.generate_rows(120, 7, noise=0.3)
    stored_rows = synthetic_corpora.read_csv(workspace.root / "small.csv")
    test_ids = Run(workspace.root / "build/runs/big-to-small/otnn/seed-1").read_scored_rows("test")["id"]
    near_duplicates = [(f"RT {text}!", label) for text, label in stored_rows.to_numpy()]
    synthetic_corpora.write_labeled_csv(workspace.root / "new.csv", new_rows * 2 + near_duplicates)

    result = workspace.run_otnn("promote", "small", "--on", "new.csv", "--min-recall", 0.99, status=1)

    assert f"Scored on {120 + len(test_ids)} distinct texts of new.csv" in result.stdout
    assert f"Left out {len(stored_rows) - len(test_ids)} rows" in result.stdout
    assert "below the floor of 99.0" in result.stderr
    synthetic_corpora.write_labeled_csv(workspace.root / "new.csv", [*new_rows, ("cheap offer", "spam")])
    assert "also has 'spam'" in workspace.run_expecting_error("promote", "small", "--on", "new.csv", "--force")
    scored_rows = [(text, label, "fine", 0.5) for text, label in new_rows]
    synthetic_corpora.write_labeled_csv(
        workspace.root / "new.csv", scored_rows, ("text", "label", "prediction", "score")
    )
    assert "selected by a model's score" in workspace.run_expecting_error("promote", "small", "--on", "new.csv")
    assert "got 90" in workspace.run_expecting_error("promote", "small", "--min-precision", 90)
    assert "champion" not in workspace.get_aliases()


def test_promote_registers_and_gates_run_directory(workspace, in_process_gate):
    workspace.run_otnn("train", "--target", "small", "--method", "svm", "--out", "run")
    assert "has the target 'small', not 'big'" in workspace.run_expecting_error("promote", "big", "--run", "run")
    assert "not a run directory" in workspace.run_expecting_error("promote", "small", "--run", "data")

    assert "version 1 is now the champion" in workspace.run_otnn("promote", "small", "--run", "run").stdout

    assert predict_scores(workspace, "small") == predict_scores(workspace, "run")
    otnn.load(workspace.root / "run").meeting(recall=1).save(workspace.root / "run" / "model")
    assert "has another threshold" in workspace.run_expecting_error("promote", "small", "--run", "run")


def test_promote_rejects_model_trained_on_shuffled_labels(workspace, in_process_gate):
    texts, labels = zip(*synthetic_corpora.generate_rows(500, 3, shares=(7, 1)), strict=True)
    shuffled_labels = random.Random(0).sample(labels, len(labels))
    synthetic_corpora.write_labeled_csv(workspace.root / "shuffled.csv", zip(texts, shuffled_labels, strict=True))
    workspace.run_otnn("data", "add", "shuffled", "shuffled.csv", "--positive", "abuse")
    workspace.run_otnn("train", "--target", "shuffled", "--method", "svm", "--out", "run")

    assert "does not beat chance" in workspace.run_expecting_error("promote", "shuffled", "--run", "run")


def test_promote_rejects_changed_classes(registered_workspace, in_process_gate):
    workspace = registered_workspace
    workspace.run_otnn("data", "add", "small", "small.csv", "--replace", "--positive", "fine")

    message = workspace.run_expecting_error("promote", "small")

    assert "classes have changed since the candidate was trained: 'fine' was harmless" in message


def test_history_has_same_stored_keys_in_file_and_tags(registered_workspace):
    client = registered_workspace.get_mlflow_client()
    client.set_registered_model_alias("small", "champion", "1")

    registered_workspace.run_otnn("models")

    history = read_json(registered_workspace.root / "promoted" / "small" / "history.json")
    tags = client.get_registered_model("small").tags
    tagged_events = [json.loads(value) for name, value in tags.items() if name.startswith("otnn.history.")]
    assert history == {"format": 1, "events": tagged_events}
    assert [list(event) for event in tagged_events] == [["at", "action", "key", "version", "note"]]


def test_promote_rejects_model_that_does_not_reproduce_scores(registered_workspace):
    for manifest_path in (registered_workspace.root / "mlruns").rglob("otnn.json"):
        manifest = read_json(manifest_path)
        manifest["decision"]["slope"] /= 3
        write_json(manifest_path, manifest)

    assert "does not reproduce its recorded scores" in registered_workspace.run_expecting_error("promote", "small")
    assert "champion" not in registered_workspace.get_aliases()


def test_promote_excludes_rows_that_either_model_trained_on(registered_workspace, in_process_gate):
    workspace = registered_workspace
    workspace.get_mlflow_client().set_registered_model_alias("small", "champion", "1")
    workspace.set_params({"split.seed": 1})
    workspace.run_stages()

    output = workspace.run_otnn("promote", "small", "--force").stdout

    prediction_paths = workspace.root.glob("promoted/small/*/predictions.csv")
    first_test_ids, second_test_ids = (set(synthetic_corpora.read_csv(path)["id"]) for path in prediction_paths)
    assert first_test_ids != second_test_ids
    assert f"on {len(first_test_ids & second_test_ids)} test rows" in output
    assert "Left out" in output


def test_versions_of_moved_project_load_independently_in_one_process(registered_workspace, tmp_path):
    moved_workspace = Workspace(registered_workspace.root.rename(tmp_path / "moved and renamed"))
    moved_workspace.run_otnn("models")
    uri = f"sqlite:///{moved_workspace.root / 'mlflow.db'}"

    command = ("python", "-c", PREDICTION_SCRIPT, moved_workspace.root / "small.csv")
    output = Workspace(tmp_path).run_command(*command, MLFLOW_TRACKING_URI=uri).stdout

    for version, scores in zip((1, 3), json.loads(output), strict=True):
        assert scores == pytest.approx(predict_scores(moved_workspace, f"models:/small/{version}"), abs=1e-3)
    assert not registered_workspace.root.exists()


def test_promote_error_lists_known_models_and_versions(registered_workspace):
    assert "Did you mean 'small'" in registered_workspace.run_expecting_error("promote", "smal")
    assert "It has 1, 2, 3" in registered_workspace.run_expecting_error("promote", "small", "--version", 9)


def test_prefix_applies_to_model_and_experiment_names(workspace):
    workspace.set_params({"registry.prefix": "team-"})
    workspace.run_stages()
    client = workspace.get_mlflow_client()
    client.set_registered_model_alias("team-small", "champion", "1")

    assert predict_scores(workspace, "small") == predict_scores(workspace, "team-small")
    assert client.get_experiment_by_name("team-otnn")
