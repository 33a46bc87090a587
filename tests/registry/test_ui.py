"""`otnn ui`, and what it shows of the registry."""

import json
import re
import signal
import socket

import psutil
import requests
from workspace import find_free_port, wait_until

from otnn.project.tracking import open_project_store
from otnn.registry.registered_model import RegisteredModel


def get_run_aliases(workspace):
    return {run.info.run_id: run.data.tags["alias"] for run in workspace.search_runs() if "alias" in run.data.tags}


def test_logged_model_is_linked_and_has_metrics_parameters_and_datasets(registered_workspace):
    client = registered_workspace.get_mlflow_client()
    version = client.get_model_version("small", "2")
    model = client.get_logged_model(version.source.removeprefix("models:/"))
    run = client.get_run(version.run_id)

    assert json.loads(model.tags["mlflow.modelVersions"]) == [{"name": "small", "version": "2"}]
    assert model.params == run.data.params
    metrics = {metric.key: metric for metric in model.metrics}
    for name in ("validation_f1", "validation_f1_low", "test_precision", "test_recall", "test_positive_count"):
        assert (metrics[name].value, metrics[name].dataset_name) == (run.data.metrics[name], "small")
        assert len(client.get_metric_history(version.run_id, name)) == 1
    assert metrics["source_row_count"].dataset_name == "big"
    assert "validation_loss" not in metrics
    assert "| --- |" not in version.description


def test_alias_tags_follow_registry(registered_workspace):
    workspace = registered_workspace
    run_ids = {number: workspace.get_mlflow_client().get_model_version("small", number).run_id for number in "12"}
    assert get_run_aliases(workspace) == {run_ids["2"]: "challenger"}
    with open_project_store(workspace.project) as store:
        model = RegisteredModel(store, "small")
        model.set_alias("champion", model.get_version(1))
        assert get_run_aliases(workspace) == {run_ids["1"]: "champion", run_ids["2"]: "challenger"}
        model.set_alias("champion", model.get_version(2))
        assert get_run_aliases(workspace) == {run_ids["2"]: "challenger, champion"}


def test_ui_serves_sorted_scores_on_loopback_without_telemetry(registered_workspace):
    workspace, port = registered_workspace, find_free_port()
    client = workspace.get_mlflow_client()
    client.set_registered_model_alias("small", "challenger", "1")
    log_path = workspace.root / "otnn.log"

    with workspace.start_command("otnn", "ui", "--port", port, MLFLOW_DISABLE_TELEMETRY="false") as process:
        wait_until(lambda: "Ctrl+C" in log_path.read_text() or process.poll() is not None, interval=0.2)
        link = re.search(r"(http://\S+)/#/experiments/(\d+)/runs\?\S*viewStateShareKey=(\S+)", log_path.read_text())
        url, experiment_id, view_key = link.groups()
        view = json.loads(client.get_experiment(experiment_id).tags[f"mlflow.sharedViewState.{view_key}"])
        state = json.loads(view["state"])
        query = {
            "experiment_ids": [experiment_id],
            "filter": state["searchFilter"],
            "order_by": [f"{state['orderByKey']} {'ASC' if state['orderByAsc'] else 'DESC'}"],
        }
        runs = requests.post(f"{url}/api/2.0/mlflow/runs/search", json=query, timeout=60).json()["runs"]
        servers = psutil.Process(process.pid).children(recursive=True)
        listeners = {item.laddr for server in servers for item in server.net_connections() if item.status == "LISTEN"}
        assert listeners == {("127.0.0.1", port)}
        assert {server.environ()["MLFLOW_DISABLE_TELEMETRY"] for server in servers} == {"true"}

        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
        assert not any(server.is_running() for server in servers)

    metrics = [{metric["key"]: metric["value"] for metric in run["data"]["metrics"]} for run in runs]
    scores = [run_metrics["validation_macro_f1"] for run_metrics in metrics]
    assert len(runs) == len(workspace.search_runs("run"))
    assert scores == sorted(scores, reverse=True)
    assert set(re.findall(r"metrics\.`(\w+)`", view["state"])) <= metrics[0].keys()
    assert get_run_aliases(workspace) == {client.get_model_version("small", "1").run_id: "challenger"}


def test_ui_names_unavailable_port(registered_workspace):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        assert f"Cannot listen on port {port}" in registered_workspace.run_expecting_error("ui", "--port", port)
    assert "got 70000" in registered_workspace.run_expecting_error("ui", "--port", 70000)
