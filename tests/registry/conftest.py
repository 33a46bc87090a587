import pytest

import otnn


@pytest.fixture(scope="session")
def registered_template(template, tmp_path_factory):
    """A project with three versions: 1 and 2 are accurate, 3 is a kNN on an unrelated source; 2 is the challenger."""
    workspace = template.copy_to(tmp_path_factory.mktemp("registered") / "project")
    related_source = {"methods": ["otnn", "constant"], "pairs": [{"source": "big", "target": "small"}]}
    unrelated_source = {
        "methods": ["knn"],
        "pairs": [{"source": "demo-forum", "target": "small"}],
        "neighbors.grid": [1],
    }
    workspace.set_params({"registry.methods": ["otnn", "knn"]})
    for overrides in ({"seeds": [0]}, {"seeds": [1]}, unrelated_source, related_source):
        workspace.set_params(overrides)
        workspace.run_stages()
    assert len(workspace.get_mlflow_client().search_model_versions()) == 3
    assert workspace.get_aliases() == {"challenger": 2}
    return workspace


@pytest.fixture
def registered_workspace(registered_template, tmp_path):
    workspace = registered_template.copy_to(tmp_path / "project")
    workspace.run_otnn("models")  # Updates MLflow's absolute paths after the copy.
    return workspace


@pytest.fixture
def in_process_gate(monkeypatch):
    """Check a candidate's recorded scores in this process, which saves seconds of imports."""

    def predict_in_process(mlflow_model_directory, texts):
        return {"score": otnn.load(mlflow_model_directory).classify(texts).scores}

    monkeypatch.setattr("otnn.registry.promotion.predict_in_subprocess", predict_in_process)
