"""`otnn train`."""

from importlib.metadata import version

import pytest
from synthetic_corpora import read_csv

import otnn
from otnn.runs.directory import Run
from otnn.storage.files import read_json
from otnn.storage.source_hash import hash_source


def test_train_writes_and_logs_run_directory_without_repro(workspace):
    arguments = ("train", "--source", "big", "--target", "small", "--method", "otnn-sloss", "--seed", 3)
    assert "constant" in workspace.run_otnn(*arguments, "--set", "ot.k=5", "--out", "output").stdout
    run = Run(workspace.root / "output")
    expected_names = {"f1", "macro_f1", "auroc", "precision", "recall", "average_precision", "positive_count", "f1_low"}
    assert expected_names < set(run.metrics.validation) == set(run.metrics.test)
    assert run.metrics.step_count == 60 and run.metrics.train_seconds > 0
    assert (run.settings["ot.k"], run.record.seed) == (5, 3)
    assert list(read_csv(run.directory / "predictions.csv")) == ["id", "label", "prediction", "score"]
    assert len(workspace.search_runs("run")) == 1
    assert otnn.load(run.model_directory).card.key == run.key
    assert "not a run directory" in workspace.run_expecting_error(*arguments, "--out", "data")

    stored_record = read_json(run.directory / "run.json")
    assert stored_record["source_hash"] == hash_source(".")
    for library in ("numpy", "torch", "transformers"):
        assert stored_record["libraries"][library] == version(library)


def test_train_reports_current_name_of_cached_run(workspace):
    workspace.set_params({"methods": [{"name": "before", "method": "svm"}], "registry.methods": ["before"]})
    workspace.run_stages("train")
    (cache_entry,) = workspace.list_cache_entries("runs")
    modified_time = (cache_entry / "run.json").stat().st_mtime_ns

    workspace.set_params({"methods": [{"name": "after", "method": "svm"}], "registry.methods": ["after"]})
    output = workspace.run_otnn("train", "--target", "small", "--method", "after").stdout
    assert workspace.list_cache_entries("runs") == [cache_entry]
    assert (cache_entry / "run.json").stat().st_mtime_ns == modified_time
    assert "small/after/seed-0" in output and "before" not in output
    (run_directory,) = workspace.root.glob("runs/small-after-seed-0-*")
    assert Run(run_directory).record.name == otnn.load(run_directory).card.name == "after"
    assert [run.info.run_name for run in workspace.search_runs("run")] == ["after, small, seed 0"]


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("--source big --target smal", "Did you mean 'small'"),
        ("--source ethos --target small", "otnn data fetch ethos"),
        ("--target small", "needs a --source"),
        ("--source big --target small --method otn", "Did you mean 'otnn'"),
        ("--source big --target small --set train.encoder=nobody/nothing", "'nobody/nothing' is not cached"),
        ("--source big --target small --set neighbors.encoder=./absent", "'./absent' does not exist"),
        ("--source big --target small --set split.size=5000", "at most"),
    ],
)
def test_train_reports_usage_error_in_one_line_without_importing_torch(arguments, expected_message, workspace):
    result = workspace.run_command("otnn", "train", *arguments.split(), status=1, PYTHONPROFILEIMPORTTIME="1")
    (line,) = [line for line in result.stderr.splitlines() if not line.startswith("import time")]
    assert expected_message in line
    assert " torch\n" not in result.stderr
