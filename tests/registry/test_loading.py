import pytest

import otnn


def test_load_resolves_each_reference_form(registered_workspace, monkeypatch):
    monkeypatch.chdir(registered_workspace.root)
    client = registered_workspace.get_mlflow_client()
    client.set_registered_model_alias("small", "champion", "1")
    expected_versions = {
        "small": "1",
        "models:/small@challenger": "2",
        "models:/small/2": "2",
        "models:/small/latest": "3",
        client.get_model_version("small", "3").source: "3",
    }

    for reference, version in expected_versions.items():
        assert otnn.load(reference).card.key == client.get_model_version("small", version).tags["otnn.key"], reference


@pytest.mark.parametrize("reference", ["models:/small/1", "models:/small/3"], ids=["encoder", "neighbors"])
def test_load_rejects_invalid_device_and_precision(reference, registered_workspace, monkeypatch):
    monkeypatch.chdir(registered_workspace.root)

    with pytest.raises(otnn.OtnnError, match="device 'gpu'"):
        otnn.load(reference, device="gpu")
    with pytest.raises(otnn.OtnnError, match="precision 'fp8'"):
        otnn.load(reference, precision="fp8")
