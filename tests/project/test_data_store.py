"""`data/` under git and DVC."""

import shutil
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import pytest
from synthetic_corpora import generate_rows, write_labeled_csv
from workspace import find_free_port

from otnn.cli.parser import build_parser


@pytest.fixture
def new_rows_path(tmp_path):
    return write_labeled_csv(tmp_path / "more.csv", generate_rows(30, 9))


def test_add_to_existing_name_requires_append_or_replace(workspace, new_rows_path):
    dvc_path = workspace.root / "data.dvc"
    recorded_data = dvc_path.read_text()

    def add_expecting_error(name, *options):
        return workspace.run_expecting_error("data", "add", name, new_rows_path, *options)

    assert "--append or --replace" in add_expecting_error("small", "--positive", "abuse")
    assert "exists" in add_expecting_error("Small", "--positive", "abuse", "--replace")
    assert "--positive" in add_expecting_error("small", "--replace")
    assert dvc_path.read_text() == recorded_data
    workspace.run_otnn("data", "add", "small", new_rows_path, "--append")
    assert " 238 " in workspace.run_otnn("data", "list").stdout
    assert dvc_path.read_text() != recorded_data


def test_sync_neither_uses_nor_overwrites_unrecorded_edits(workspace):
    corpus_path = workspace.root / "data" / "small" / "rows.parquet"
    pd.read_parquet(corpus_path).iloc[1:].to_parquet(corpus_path)
    assert "dvc add data" in workspace.run_expecting_error("stage", "corpora")
    workspace.run_command("dvc", "add", "data")
    assert " 207 " in workspace.run_otnn("data", "list").stdout


def test_commands_never_remove_user_files_in_data(workspace):
    # DVC deletes an unrecorded file without asking if its cache has the content.
    copy_path = Path(shutil.copy(workspace.root / "data/demo-chat/demo-chat.csv", workspace.root / "data/m.csv"))
    message = workspace.run_expecting_error("data", "add", "m", "data/m.csv", "--positive", "offensive")
    assert "'data/m.csv'" in message and "--force" not in message

    copy_path = copy_path.rename(workspace.root / "data/small/m.csv")
    workspace.run_command("dvc", "add", "data")
    assert "inside data/small" in workspace.run_expecting_error("data", "add", "small", copy_path, "--replace")
    for arguments in (["remove", "small"], ["add", "small", "small.csv", "--append"]):
        assert "would delete 'data/small/m.csv'" in workspace.run_expecting_error("data", *arguments)
    assert copy_path.exists()

    shutil.rmtree(workspace.root / "data/big")  # A recorded file of the user's does not block a checkout.
    assert " 240 " in workspace.run_otnn("data", "list").stdout


def test_remove_deletes_corpus_and_records_change(workspace):
    assert "Did you mean 'small'" in workspace.run_expecting_error("data", "remove", "smal")
    assert "Unknown corpus" in workspace.run_expecting_error("data", "remove", "../data")
    recorded_data = (workspace.root / "data.dvc").read_text()
    assert "still names small" in workspace.run_otnn("data", "remove", "small").stdout
    assert "small" not in workspace.run_otnn("data", "list").stdout
    assert (workspace.root / "data.dvc").read_text() != recorded_data


def test_repeated_label_column_is_rejected(capsys):
    with pytest.raises(SystemExit, match="2"):
        build_parser().parse_args(["data", "add", "mine", "a.csv", "--label-column", "a", "--label-column", "b"])
    assert "only once: targets with several labels" in capsys.readouterr().err


def test_sync_reports_cause_of_unusable_remote(workspace):
    if find_spec("dvc_webdav"):
        pytest.skip("the WebDAV driver is installed")
    with (workspace.root / ".dvc/config").open("a") as file:
        file.write(f"['remote \"team\"']\n    url = webdav://127.0.0.1:{find_free_port()}/data\n")
    (workspace.root / ".dvc/config.local").write_text("[core]\n    remote = team\n")
    shutil.rmtree(workspace.root / ".dvc/cache")
    shutil.rmtree(workspace.root / "data/small")
    message = workspace.run_expecting_error("data", "list")
    assert "dvc-webdav" in message and "pushed" not in message


def test_sync_completes_interrupted_change(workspace, new_rows_path):
    with patch("otnn.project.data_store.run_dvc", side_effect=KeyboardInterrupt):
        workspace.run_otnn("data", "add", "small", new_rows_path, "--append", status=130)
    assert " 238 " in workspace.run_otnn("data", "list").stdout
    assert "up to date" in workspace.run_command("dvc", "status", "data.dvc").stdout


def test_add_in_clone_without_data_leaves_data_dvc_unchanged(workspace, new_rows_path, tmp_path):
    workspace.run_command("git", "commit", "--all", "--message", "Add synthetic corpora")
    clone = workspace.clone_to(tmp_path / "clone")
    message = clone.run_expecting_error("data", "add", "more", new_rows_path, "--positive", "abuse")
    assert "neither DVC's cache nor its remote" in message
    assert not clone.run_command("git", "status", "--porcelain").stdout


def test_clones_share_dvc_remote_and_tracking_store(workspace, tmp_path):
    tracking_uri = f"sqlite:///{tmp_path / 'shared.db'}"
    environment = {"MLFLOW_TRACKING_URI": tracking_uri}
    workspace.run_command("dvc", "remote", "add", "--default", "team", tmp_path / "remote")
    workspace.run_command("dvc", "push", "data.dvc")
    workspace.run_command("git", "commit", "--all", "--message", "Add synthetic corpora")
    workspace.run_stages(**environment)
    workspace.run_otnn("promote", "small", **environment)

    clone = workspace.clone_to(tmp_path / "clone")
    clone.run_stages(**environment)
    assert len(clone.search_runs("run", tracking_uri)) == 2
    assert len(clone.get_mlflow_client(tracking_uri).search_model_versions()) == 1
    clone.run_otnn("data", "add", "small", write_labeled_csv(tmp_path / "more.csv", generate_rows(60, 9)), "--append")
    clone.run_stages(**environment)
    assert "The champion scores" in clone.run_otnn("promote", "small", "--force", **environment).stdout
    clone.run_command("dvc", "push", "data.dvc")

    shutil.copyfile(clone.root / "data.dvc", workspace.root / "data.dvc")  # As `git pull` would.
    assert " 268 " in workspace.run_otnn("data", "list").stdout
    workspace.run_otnn("rollback", "small", **environment)
    assert clone.get_aliases(uri=tracking_uri) == {"champion": 1, "challenger": 2}
