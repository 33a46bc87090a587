"""Renaming an entry of `methods`, whose name is not part of a run's key."""

import contextlib

import otnn
from otnn.storage.files import read_json


def set_entry_name(workspace, name):
    workspace.set_params({"methods": [{"name": name, "method": "otnn"}], "registry.methods": [name]})


def get_run_names(workspace, kind):
    return [run.info.run_name for run in workspace.search_runs(kind)]


def get_cached_run_mtimes(workspace):
    return {path: (path / "metrics.json").stat().st_mtime_ns for path in workspace.list_cache_entries("runs")}


def read_cached_trials(workspace):
    return [read_json(directory / "study.json")["trials"] for directory in workspace.list_cache_entries("studies")]


def test_renamed_entry_retrains_nothing_and_shows_current_name(workspace):
    set_entry_name(workspace, "before")
    workspace.set_params({"tune.trials": 1, "tune.methods": None})
    workspace.run_stages()
    assert get_run_names(workspace, "run") == ["before, big-to-small, seed 0"]
    client = workspace.get_mlflow_client()
    original_description = client.get_model_version("small", "1").description
    assert original_description.startswith("# small: before\n")
    run_mtimes = get_cached_run_mtimes(workspace)
    (trials,) = read_cached_trials(workspace)

    set_entry_name(workspace, "after")
    output = workspace.run_command("dvc", "repro").stdout

    assert get_cached_run_mtimes(workspace) == run_mtimes
    assert read_cached_trials(workspace) == [trials]
    assert get_run_names(workspace, "run") == ["after, big-to-small, seed 0"]
    assert get_run_names(workspace, "study") == ["study/big-to-small-after"]
    (version,) = client.search_model_versions()
    assert version.tags["method"] == "after"
    assert version.description == original_description.replace("# small: before", "# small: after")
    assert "version 1 (after)" in output
    model_table = workspace.run_otnn("models").stdout
    assert "after" in model_table
    assert "before" not in model_table


def test_renamed_entry_preserves_text_edited_in_mlflow(workspace):
    set_entry_name(workspace, "before")
    workspace.run_stages()
    client = workspace.get_mlflow_client()
    (run,) = workspace.search_runs("run")
    client.update_run(run.info.run_id, name="release candidate")
    client.update_model_version("small", "1", "Approved for production.")

    set_entry_name(workspace, "after")
    workspace.run_stages()

    assert get_run_names(workspace, "run") == ["release candidate"]
    version = client.get_model_version("small", "1")
    assert version.description == "Approved for production."
    with contextlib.chdir(workspace.root):
        assert otnn.load("models:/small/1").card.name == "after"
    assert version.tags["method"] == "after"
