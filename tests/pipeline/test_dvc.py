"""The pipeline under the real `dvc`. The tests share one project that has been reproduced once."""

import json
import re
import shutil
import sqlite3
from contextlib import closing

import pytest
from workspace import CANARY_TEXT

from otnn.runs.directory import Run
from otnn.storage.source_hash import PACKAGE_DIRECTORY

ALL_STAGES = ["corpora", "splits", "neighbors", "tune", "train", "report", "register"]


def list_executed_stages(result):
    return re.findall(r"Running stage '(\w+)'", result.stdout)


def count_rows(database_path, *table_names):
    with closing(sqlite3.connect(database_path)) as database:
        return [database.execute(f"SELECT count(*) FROM {name}").fetchone() for name in table_names]


def get_tracked_changes(workspace):
    return workspace.run_command("git", "status", "--porcelain", "--untracked-files=no").stdout


@pytest.fixture(scope="module")
def first_repro(template, tmp_path_factory):
    """The workspace, and the result of its first `dvc repro`."""
    workspace = template.copy_to(tmp_path_factory.mktemp("reproduced") / "a project")
    workspace.set_params({"tune.trials": 2, "methods": ["otnn", "albert-da", "constant"], "analyses.examples": 100})
    workspace.run_command("git", "commit", "--all", "--message", "Add synthetic corpora")
    result = workspace.run_command("dvc", "repro")
    workspace.run_command("git", "add", "dvc.lock")
    workspace.run_command("git", "commit", "--message", "Add results")
    return workspace, result


@pytest.fixture
def workspace(first_repro, tmp_path):
    """A copy of the reproduced workspace."""
    return first_repro[0].copy_to(tmp_path / "copy")


def test_repro_prints_results_and_registers_best_model(first_repro):
    workspace, result = first_repro
    assert list_executed_stages(result) == ALL_STAGES
    assert re.search(r"otnn .*\d\d\.\d.*\n(.*\n)*\s*constant", result.stdout)
    assert "Registered small" in result.stdout
    assert "Warning" not in result.stderr
    assert not get_tracked_changes(workspace)

    model_versions = workspace.get_mlflow_client().search_model_versions()
    tags_by_version = {int(model_version.version): model_version.tags for model_version in model_versions}
    assert sorted(tags["method"] for tags in tags_by_version.values()) == ["albert-da", "otnn"]
    best_score = max(tags["validation_macro_f1"] for tags in tags_by_version.values())
    assert tags_by_version[workspace.get_aliases()["challenger"]]["validation_macro_f1"] == best_score


def test_repro_logs_settings_curves_scores_hashes_and_commit(first_repro):
    workspace, _ = first_repro
    run = Run(workspace.root / "build/runs/big-to-small/otnn/seed-0")
    (logged_run,) = [logged for logged in workspace.search_runs() if logged.data.tags["otnn.key"] == run.key]
    tags, metrics = logged_run.data.tags, logged_run.data.metrics
    assert logged_run.data.params["ot.theta_t"] == "10.0"
    assert tags["target.hash"] == run.record.data.target.hash
    assert tags["mlflow.source.git.commit"] == workspace.run_command("git", "rev-parse", "HEAD~").stdout.strip()
    assert {dataset_input.dataset.name for dataset_input in logged_run.inputs.dataset_inputs} == {"big", "small"}
    assert metrics["test_auroc"] == run.metrics.test["auroc"]
    assert metrics["constant_test_f1"] == run.metrics.constant["test"]["f1"]
    for term in ("loss", "target_loss", "distance_loss", "label_loss", "plan_mass"):
        history = workspace.get_mlflow_client().get_metric_history(logged_run.info.run_id, term)
        assert sorted(point.step for point in history) == list(range(1, run.metrics.step_count + 1))
    assert [len(workspace.search_runs(kind)) for kind in ("study", "trial", "report")] == [1, 2, 1]


def test_repro_logs_no_target_text(first_repro):
    root = first_repro[0].root
    canary_word = CANARY_TEXT.split()[2].encode()
    demo_row = (root / "data/demo-chat/demo-chat.csv").read_bytes().splitlines()[1]
    assert canary_word in (root / "build/report/private/report.html").read_bytes()
    stored_paths = [root / "mlflow.db", root / "optuna.db", *(root / "mlruns").rglob("*")]
    assert {"report.html", "model.safetensors"} <= {path.name for path in stored_paths}
    for path in stored_paths:
        content = path.read_bytes() if path.is_file() else b""
        assert canary_word not in content and demo_row not in content, path


def test_second_repro_adds_nothing_and_never_imports_torch(workspace):
    database_path, table_names = workspace.root / "mlflow.db", ("runs", "model_versions", "metrics")
    expected_counts = count_rows(database_path, *table_names)
    result = workspace.run_command("dvc", "repro", PYTHONPROFILEIMPORTTIME="1")
    assert list_executed_stages(result) == ["corpora", "register"]
    assert count_rows(database_path, *table_names) == expected_counts
    modules = set(re.findall(r"\| +(\w+)$", result.stderr, re.MULTILINE))
    assert "mlflow" in modules and "torch" not in modules
    assert not get_tracked_changes(workspace)


def test_report_stage_without_embedding_analyses_never_imports_torch(workspace):
    workspace.set_params({"analyses.examples": 0})
    import_log = workspace.run_command("otnn", "stage", "report", PYTHONPROFILEIMPORTTIME="1").stderr
    modules = set(re.findall(r"\| +(\w+)$", import_log, re.MULTILINE))
    assert "datasets" in modules and "torch" not in modules


def test_dvc_experiment_trains_only_new_runs_and_registers_nothing(workspace):
    previous_run_count = len(workspace.search_runs("run"))
    override = "methods=[otnn,albert-da,constant,svm]"
    result = workspace.run_command("dvc", "exp", "run", "--temp", "--name", "extended", "-S", override)
    assert list_executed_stages(result) == ["corpora", "train", "report", "register"]
    assert "Training 1 of" in result.text
    runs = workspace.search_runs("run")
    assert [run.data.params["method"] for run in runs if run.data.tags.get("dvc.experiment") == "extended"] == ["svm"]
    assert len(runs) == previous_run_count + 1
    assert len(workspace.get_mlflow_client().search_model_versions()) == 2
    assert "svm" in workspace.run_command("dvc", "params", "diff", "HEAD", "extended").stdout


def test_dvc_shows_metrics_and_plots(workspace):
    metrics_json = json.dumps(json.loads(workspace.run_command("dvc", "metrics", "show", "--json").stdout))
    assert all(name in metrics_json for name in ("otnn", "constant", "macro_f1", "auroc"))
    assert not workspace.run_command("dvc", "plots", "show").stderr
    page = (workspace.root / "dvc_plots" / "index.html").read_text()
    assert page.count("vegaEmbed(") >= 2 and "albert-da" in page


def test_comment_in_every_source_file_reruns_only_report(workspace, tmp_path):
    site_directory = tmp_path / "site"
    shutil.copytree(PACKAGE_DIRECTORY, site_directory / "otnn", ignore=shutil.ignore_patterns("__pycache__"))
    for path in site_directory.rglob("*.py"):
        path.write_text(path.read_text() + "# A comment.\n")
    environment = {"PYTHONPATH": str(site_directory)}

    def describe_results():
        cache_entries = [workspace.list_cache_entries(kind) for kind in ("runs", "studies", "vectors", "stages")]
        return cache_entries, count_rows(workspace.root / "optuna.db", "studies", "trials")

    expected_results = describe_results()
    result = workspace.run_command("dvc", "repro", **environment)
    assert list_executed_stages(result) == ["corpora", "report", "register"]

    # The keys of studies and runs are unchanged too, so those stages would compute nothing if they did rerun.
    workspace.run_command("otnn", "stage", "tune", **environment)
    assert "Training 0 of" in workspace.run_command("otnn", "stage", "train", **environment).stderr
    assert describe_results() == expected_results

    report_inputs = (workspace.root / "build/inputs/report.json").read_text()
    bytecode_directory = site_directory / "otnn/evaluation/__pycache__"
    bytecode_directory.mkdir(exist_ok=True)
    (bytecode_directory / "stale.pyc").write_bytes(b"stale")
    workspace.run_command("otnn", "stage", "corpora", **environment)
    assert (workspace.root / "build/inputs/report.json").read_text() == report_inputs
