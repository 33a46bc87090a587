"""`otnn cache prune`. These tests are here to share the project that has earlier runs."""

import shutil

import pytest
from filelock import FileLock

from otnn.registry.records import HistoryRecord, PromotionEvent


def list_keys_with_weights(workspace):
    return {entry.name for entry in workspace.list_cache_entries("runs") if (entry / "model").exists()}


def list_files(directory):
    return {path for path in directory.rglob("*") if path.is_file()}


@pytest.fixture
def run_keys(registered_workspace):
    """Those of versions 1, 2 and 3. Version 2's run is the current one."""
    client = registered_workspace.get_mlflow_client()
    return [client.get_model_version("small", number).tags["otnn.key"] for number in "123"]


def test_prune_frees_earlier_runs_and_keeps_what_current_runs_need(registered_workspace, run_keys):
    workspace, cache = registered_workspace, registered_workspace.project.cache
    checkpoint_directory = cache.get_scratch_directory("runs", "abandoned")
    checkpoint_directory.mkdir(parents=True)
    original_files, run_entries = list_files(workspace.root), workspace.list_cache_entries("runs")
    vector_entries = set(workspace.list_cache_entries("vectors"))
    assert "Would free" in workspace.run_otnn("cache", "prune", "--dry-run").stdout
    assert list_files(workspace.root) == original_files

    assert "weights of earlier runs" in workspace.run_otnn("cache", "prune").stdout

    assert list_keys_with_weights(workspace) == {run_keys[1]}
    assert workspace.list_cache_entries("runs") == run_entries
    assert set() < set(workspace.list_cache_entries("vectors")) < vector_entries
    assert not checkpoint_directory.exists()
    assert all(path.is_relative_to(cache.root) for path in original_files - list_files(workspace.root))
    assert "Freed 0.0 MB" in workspace.run_otnn("cache", "prune").stdout
    assert "Training 0 of" in workspace.run_otnn("stage", "train").stderr
    workspace.run_otnn("predict", "models:/small/1", "small.csv")


def test_prune_keeps_champion_that_is_not_archived(registered_workspace, run_keys):
    event = PromotionEvent(timestamp="2027-01-01", action="promote", run_key=run_keys[0], version_number=1, note="")
    HistoryRecord(format=1, events=[event]).write(registered_workspace.root / "promoted/small/history.json")

    registered_workspace.run_otnn("cache", "prune")

    assert list_keys_with_weights(registered_workspace) == set(run_keys[:2])


def test_prune_keeps_runs_of_unfinished_or_running_pipeline(registered_workspace, run_keys):
    workspace = registered_workspace
    with FileLock(workspace.project.cache.root / "locks" / "runs-active"):
        assert "Another command" in workspace.run_expecting_error("cache", "prune")
    shutil.rmtree(workspace.root / "build" / "runs")  # As DVC does before the train stage.

    assert "has not finished training" in workspace.run_otnn("cache", "prune").stdout
    assert list_keys_with_weights(workspace) == set(run_keys)
