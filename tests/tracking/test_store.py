"""Which store a project uses, and where that store keeps its artifacts."""

import shutil

import pytest
from mlflow import MlflowClient
from workspace import Workspace

from otnn.errors import OtnnError
from otnn.project.paths import Project
from otnn.tracking.artifact_location import create_artifact_location

TRAIN_COMMAND = ("train", "--target", "small", "--method", "svm")


def create_project_files(root):
    root.mkdir(parents=True, exist_ok=True)
    for name in ("params.yaml", "data.dvc"):
        (root / name).touch()
    return root


def test_project_inside_outer_dvc_pipeline_uses_own_stores(tmp_path, monkeypatch):
    monkeypatch.setenv("DVC_ROOT", str(create_project_files(tmp_path)))
    root = create_project_files(tmp_path / "inner")
    assert Project.find_enclosing(root) == Project(root, root)


@pytest.mark.parametrize("copy_path", ["standalone/tmpa1", "tmpa1"])
@pytest.mark.parametrize(("dvc_path", "project_path"), [(".", "."), (".", "inner"), ("inner", "inner")])
def test_experiment_copy_uses_stores_of_original_project(tmp_path, copy_path, dvc_path, project_path):
    (tmp_path / ".git").mkdir()
    copy_root = create_project_files(tmp_path / dvc_path / ".dvc/tmp/exps" / copy_path / project_path)
    assert Project.find_enclosing(copy_root).home == copy_root
    original_root = create_project_files(tmp_path / project_path)
    assert Project.find_enclosing(copy_root).home == original_root


def test_project_path_may_contain_url_syntax(template, tmp_path):
    workspace = template.copy_to(tmp_path / "a%41?b#c d" / "project")
    workspace.set_params({"tune.trials": 1, "tune.methods": None})
    workspace.run_stages()
    assert [path.name for path in tmp_path.iterdir()] == ["a%41?b#c d"]
    assert all((workspace.root / name).is_file() for name in ("mlflow.db", "optuna.db"))

    moved_workspace = Workspace(shutil.move(workspace.root, tmp_path / "what?%2F"))
    result = moved_workspace.run_otnn("predict", "models:/small@challenger", "small.csv")
    assert "prediction" in result.stdout
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a%41?b#c d", "what?%2F"]


def test_shared_database_keeps_artifacts_where_every_user_reaches_them(template, workspace, tmp_path):
    shared_directory = tmp_path / "shared"
    shared_directory.mkdir()
    tracking_uri = f"sqlite:///{shared_directory / 'team.db'}"
    model_uri = workspace.run_otnn(*TRAIN_COMMAND, MLFLOW_TRACKING_URI=tracking_uri).stdout.split()[-1]
    shutil.rmtree(workspace.root)

    other_workspace = template.copy_to(tmp_path / "other")
    other_workspace.run_otnn("predict", model_uri, "small.csv", MLFLOW_TRACKING_URI=tracking_uri)

    MlflowClient(tracking_uri).create_experiment("team-otnn", str(workspace.root / "mlruns"))
    other_workspace.set_params({"registry.prefix": "team-"})
    message = other_workspace.run_expecting_error("models", MLFLOW_TRACKING_URI=tracking_uri)
    assert f"{workspace.root / 'mlruns'}, which this machine does not have" in message


@pytest.mark.parametrize("scheme", ["postgresql", "postgresql+psycopg", "mysql+pymysql"])
def test_database_server_without_artifact_location_is_refused(scheme):
    with pytest.raises(OtnnError, match=r"stores no artifacts.*mlflow experiments create -n team-otnn"):
        create_artifact_location(f"{scheme}://127.0.0.1/mlflow", "team-otnn")


def test_missing_database_driver_is_named(workspace):
    message = workspace.run_expecting_error("models", MLFLOW_TRACKING_URI="mssql+pymssql://127.0.0.1/mlflow")
    assert "needs the module pymssql" in message
