"""Tests of files that the released code wrote. They use only commands, documented names and stored files."""

import shutil

import pytest

pytest.register_assert_rewrite("compatibility.support")

from compatibility.support import extract_fixture, run_otnn  # noqa: E402 - must follow register_assert_rewrite


@pytest.fixture
def released_project(tmp_path):
    """A copy of the released project, at another path than the one that its databases store."""
    return extract_fixture("project", tmp_path)


@pytest.fixture(scope="session")
def restored_project(tmp_path_factory):
    """The released project after its MLflow store was deleted and the `register` stage rebuilt it. Read-only."""
    project = extract_fixture("project", tmp_path_factory.mktemp("restored"))
    (project / "mlflow.db").unlink()
    shutil.rmtree(project / "mlruns")
    run_otnn(project, "stage", "register")
    return project
