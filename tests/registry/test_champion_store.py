"""Champions under real git and DVC, where each checkout has its own MLflow store."""

import pytest
from workspace import Workspace

import otnn
from otnn.storage.files import read_json, write_json

HISTORY_PATH = "promoted/small/history.json"


def get_champion_key(workspace, monkeypatch):
    monkeypatch.chdir(workspace.root)
    return otnn.load("small").card.key


def test_champions_and_history_travel_with_git_and_dvc(registered_workspace, in_process_gate, tmp_path, monkeypatch):
    workspace = registered_workspace
    client = workspace.get_mlflow_client()
    first_key, second_key = (client.get_model_version("small", number).tags["otnn.key"] for number in "12")
    workspace.run_command("dvc", "remote", "add", "--default", "team", tmp_path / "remote")
    for version in (1, 2):
        workspace.run_otnn("promote", "small", "--version", version, "--force")
    workspace.run_command("git", "commit", "--all", "--message", "Promote two versions")
    workspace.run_command("dvc", "push")
    tracked_paths = workspace.run_command("git", "ls-files", "promoted").stdout.split()
    assert set(tracked_paths) == {HISTORY_PATH, f"promoted/small/{first_key}.dvc", f"promoted/small/{second_key}.dvc"}

    clone = workspace.clone_to(tmp_path / "clone")
    assert get_champion_key(clone, monkeypatch) == second_key
    assert not clone.run_command("git", "status", "--porcelain").stdout

    workspace.run_otnn("rollback", "small")
    workspace.run_command("git", "commit", "--message", "Roll back")
    expected_history = read_json(workspace.root / HISTORY_PATH)
    clone.run_command("git", "pull", "--quiet")
    assert get_champion_key(clone, monkeypatch) == first_key
    clone.run_otnn("models")
    assert read_json(clone.root / HISTORY_PATH) == expected_history

    workspace.run_command("git", "clean", "-dxf")
    # MLflow caches connections by URI, so this process needs a new path to see the new database.
    cleaned_workspace = Workspace(workspace.root.rename(tmp_path / "cleaned"))
    assert "was rolled back" in cleaned_workspace.run_expecting_error("promote", "small", "--version", 2)
    assert get_champion_key(cleaned_workspace, monkeypatch) == first_key
    assert read_json(cleaned_workspace.root / HISTORY_PATH) == expected_history


@pytest.fixture
def promoted_workspace(registered_workspace):
    registered_workspace.get_mlflow_client().set_registered_model_alias("small", "champion", "2")
    registered_workspace.run_otnn("stage", "register")
    return registered_workspace


def test_champion_weights_are_linked_outside_the_caches(promoted_workspace):
    root = promoted_workspace.root
    (archived_path,) = root.glob("promoted/small/*/model/encoder/model.safetensors")
    content = archived_path.read_bytes()
    paths = [path for path in root.rglob("*") if path.stat().st_size == len(content) and path.read_bytes() == content]

    linked_directories = {path.relative_to(root).parts[0] for path in paths if path.samefile(archived_path)}

    assert linked_directories == {"build", "mlruns", "promoted"}
    assert len({path.stat().st_ino for path in paths}) == 3


def test_unavailable_champion_blocks_promotion_and_leaves_history(promoted_workspace):
    workspace = promoted_workspace
    history_path = workspace.root / HISTORY_PATH
    history = read_json(history_path)
    # A teammate's promotion arrives without its weights.
    history["events"].append(history["events"][0] | {"at": "2999-01-01T00:00:00.000000+00:00", "key": "0123abcd"})
    write_json(history_path, history)

    assert "dvc push" in workspace.run_otnn("stage", "register").stderr
    assert "(run key 0123abcd) is in neither" in workspace.run_expecting_error("promote", "small", "--version", 1)
    assert read_json(history_path) == history
