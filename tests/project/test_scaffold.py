"""`otnn init`."""

from pathlib import Path

import pytest
from workspace import Workspace

from otnn.project.scaffold import find_repository_root
from otnn.settings.params import read_params

REPOSITORY_ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def demo_workspace(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("demo"))
    workspace.run_otnn("init", "--preset", "demo")
    return workspace


def test_init_writes_same_files_as_repository(demo_workspace):
    root = demo_workspace.root
    for name in ("params.yaml", "dvc.yaml", "data.dvc", ".dvc/config", ".dvcignore"):
        assert (REPOSITORY_ROOT / name).read_text() == (root / name).read_text(), name
    assert set((root / ".gitignore").read_text().split()) <= set((REPOSITORY_ROOT / ".gitignore").read_text().split())
    assert demo_workspace.run_command("dvc", "config", "core.analytics").stdout.strip() == "false"


def test_repository_has_one_dvc_pipeline():
    stages = Workspace(REPOSITORY_ROOT).run_command("dvc", "stage", "list", "--all", "--name-only").stdout.split()
    assert "train" in stages
    assert not [stage for stage in stages if ":" in stage]


def test_clone_of_new_project_restores_bundled_corpora_without_tracked_changes(demo_workspace, tmp_path):
    clone = demo_workspace.clone_to(tmp_path / "clone")
    assert "model-written and model-labelled" in clone.run_otnn("data", "list").stdout
    assert not clone.run_command("git", "status", "--porcelain").stdout
    assert "up to date" in clone.run_command("dvc", "status", "data.dvc").stdout


def test_init_preset_keeps_edits_unless_forced(demo_workspace, tmp_path):
    workspace = demo_workspace.copy_to(tmp_path / "project")
    params_path = workspace.root / "params.yaml"
    params_path.write_text(params_path.read_text().replace("  k: 100", "  k: 7  # user comment"))
    assert "Kept your edits of ot.k" in workspace.run_otnn("init", "--preset", "cpu").stdout
    settings, params_text = read_params(params_path), params_path.read_text()
    assert (settings.ot.k, settings.split.size) == (7, 500)
    assert "# user comment" in params_text

    assert "Did you mean 'paper'" in workspace.run_expecting_error("init", "--preset", "papr")
    assert "ot.k" in workspace.run_expecting_error("init", "--set", "ot.k=0")
    assert params_path.read_text() == params_text
    workspace.run_otnn("init", "--preset", "cpu", "--force")
    assert read_params(params_path).ot.k == 100


def test_init_rejects_directory_with_foreign_files(tmp_path):
    (tmp_path / "params.yaml").write_text("foreign: 1\n")
    assert "not otnn's" in Workspace(tmp_path).run_expecting_error("init")
    assert [path.name for path in tmp_path.iterdir()] == ["params.yaml"]


def test_init_inside_repository_uses_it_and_commits_nothing(tmp_path):
    repository = Workspace(tmp_path)
    repository.run_command("git", "init", "--quiet")
    output = repository.run_otnn("init", "services/moderation").stdout

    root = tmp_path / "services/moderation"
    assert f"part of the git repository {tmp_path}." in output
    assert not (root / ".git").exists() and not (tmp_path / ".dvc").exists()
    repository.run_command("git", "rev-parse", "--verify", "HEAD", status=1)
    repository.run_command("git", "add", "--all")
    tracked_paths = repository.run_command("git", "ls-files").stdout.split()
    assert {f"services/moderation/{name}" for name in ("params.yaml", "data.dvc", ".dvc/config")} <= set(tracked_paths)
    assert not [path for path in tracked_paths if path.endswith(".csv")]


def test_directory_that_enclosing_repository_ignores_needs_its_own(tmp_path):
    Workspace(tmp_path).run_command("git", "init", "--quiet")
    (tmp_path / ".gitignore").write_text("ignored/\n")
    for name, expected in (("ignored/project", None), ("tracked", tmp_path)):
        (tmp_path / name).mkdir(parents=True)
        assert find_repository_root(tmp_path / name) == expected
