"""The pipeline with real Dask, PostgreSQL and MLflow servers, all on loopback."""

import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import Mock

import optuna
import pytest
from workspace import Workspace, find_free_port, kill_process_group, wait_until

from otnn.encoder.hardware import detect_hardware_profile, load_hardware_profile

distributed = pytest.importorskip("distributed", reason="the cluster extra is not installed")
TUNE_ARGUMENTS = ("tune", "--source", "big", "--target", "small")
EXPERIMENT_SETTINGS = {"methods": ["otnn", "seq-ft", "knn"], "seeds": [0, 1]}


@pytest.fixture(scope="module")
def postgres_url():
    """The database URL of a new server that requires a password."""
    pytest.importorskip("psycopg", reason="the cluster extra is not installed")
    initdb_path = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not initdb_path:
        pytest.skip("PostgreSQL is not installed")
    user = "postgres" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
    port = find_free_port()
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "password").write_text("hunter2")
        if user:
            shutil.chown(directory, user)

        def run_program(program, *arguments):
            command = [Path(initdb_path).with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=directory, user=user, check=True, stdout=subprocess.DEVNULL)

        run_program("initdb", "-U", "otnn", "-A", "scram-sha-256", "--pwfile", "password", "--no-sync")
        run_program("pg_ctl", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {directory}", "start")
        yield f"postgresql://otnn:hunter2@127.0.0.1:{port}/postgres"
        run_program("pg_ctl", "-m", "immediate", "stop")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A scheduler's address, and the processes of its two workers by working directory."""
    port = find_free_port()
    address = f"tcp://127.0.0.1:{port}"
    loopback_options = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    with ExitStack() as stack:

        def start_dask(directory, *arguments):
            return stack.enter_context(Workspace(directory).start_command("dask", *arguments, *loopback_options))

        start_dask(tmp_path_factory.mktemp("scheduler"), "scheduler", "--port", port)
        workers = {}
        for _ in range(2):
            directory = tmp_path_factory.mktemp("worker")
            options = ("--nthreads", 1, "--no-nanny", "--local-directory", directory)
            workers[directory] = start_dask(directory, "worker", address, *options)
        with distributed.Client(address, timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, workers


@pytest.fixture(scope="module")
def serial_scores(template, tmp_path_factory):
    """The experiment's test scores from a single process."""
    workspace = template.copy_to(tmp_path_factory.mktemp("serial") / "project")
    workspace.set_params(EXPERIMENT_SETTINGS)
    workspace.run_stages("train")
    return read_test_scores(workspace)


def read_test_scores(workspace):
    index = workspace.run_index
    return {entry.path: index.get_run(entry).read_scored_rows("test").to_dict() for entry in index.entries}


def test_local_workers_match_serial_scores_and_run_new_study(workspace, serial_scores):
    workspace.set_params(EXPERIMENT_SETTINGS | {"compute.workers": 2})
    workspace.run_stages("tune")
    assert "Warning" not in workspace.run_command("otnn", "stage", "train").stderr
    assert read_test_scores(workspace) == serial_scores
    workspace.run_command("otnn", *TUNE_ARGUMENTS, "--trials", 4, "--workers", 2)
    states = [trial["state"] for trial in workspace.read_study()["trials"]]
    assert len(states) == 4 and set(states) <= {"complete", "pruned"}


def test_remote_workers_receive_inputs_once_and_return_runs(workspace, cluster, serial_scores, encoder):
    address, workers = cluster
    shutil.copytree(encoder, workspace.root / "client-encoder")
    workspace.set_params(EXPERIMENT_SETTINGS | {"compute.scheduler": address, "train.encoder": "client-encoder"})
    workspace.run_stages()
    assert read_test_scores(workspace) == serial_scores
    assert not workspace.list_cache_entries("stages") and not workspace.list_cache_entries("tokens")
    assert len(workspace.search_runs("run")) == 6
    client_embedding_keys = [path.name for path in workspace.list_cache_entries("vectors")]
    for directory in workers:
        (cache_directory,) = directory.rglob("otnn-cache")
        assert len(list(cache_directory.glob("encoders/*"))) == 1 and list(cache_directory.glob("runs/*"))
        assert sorted(path.name for path in cache_directory.glob("vectors/*")) == client_embedding_keys
        assert not list(directory.rglob("mlflow.db"))


def test_corpora_stage_caches_worker_hardware_profile_by_scheduler_address(workspace, cluster):
    address, _ = cluster
    workspace.set_params({"compute.scheduler": address, "train.precision": "auto"})
    workspace.run_stages("corpora")
    detect = Mock(side_effect=AssertionError("the profile is not cached"))
    assert load_hardware_profile(workspace.project.cache, address, detect) == detect_hardware_profile()


def test_tune_on_scheduler_requires_database_server_and_live_scheduler(workspace, postgres_url):
    arguments = (*TUNE_ARGUMENTS, "--trials", 1)
    dead_scheduler = ("--scheduler", f"tcp://127.0.0.1:{find_free_port()}")
    assert "OTNN_STUDY_STORAGE" in workspace.run_expecting_error(*arguments, *dead_scheduler)
    result = workspace.run_otnn(*arguments, *dead_scheduler, status=1, OTNN_STUDY_STORAGE=postgres_url)
    assert "No Dask scheduler" in result.stderr
    result = workspace.run_otnn(*arguments, status=1, OTNN_STUDY_STORAGE=postgres_url.replace("hunter2", "hunter3"))
    assert "study storage failed" in result.stderr and "hunter3" not in result.text


def test_trial_of_killed_worker_is_retried_on_another_worker(workspace, cluster, postgres_url):
    address, workers = cluster
    storage = optuna.storages.RDBStorage(postgres_url.replace("://", "+psycopg://"))
    previous_study_names = set(optuna.get_all_study_names(storage))
    port = find_free_port()
    tracking_uri = f"http://127.0.0.1:{port}"
    environment = {"OTNN_STUDY_STORAGE": postgres_url, "MLFLOW_TRACKING_URI": tracking_uri}

    def load_trials():
        new_names = set(optuna.get_all_study_names(storage)) - previous_study_names
        return optuna.load_study(study_name=new_names.pop(), storage=storage).trials if new_names else []

    def count_reporting_trials():
        return sum(trial.state.name == "RUNNING" and bool(trial.intermediate_values) for trial in load_trials())

    options = ("--trials", 4, "--scheduler", address, "--set", "tune.prune=false")
    workspace.set_params({"train.epochs": 12, "train.max_steps": None})  # Long enough for two trials to overlap.
    with workspace.start_mlflow_server(port):
        with workspace.start_forked_otnn(*TUNE_ARGUMENTS, *options, **environment) as process:
            wait_until(lambda: count_reporting_trials() == 2)
            kill_process_group(next(iter(workers.values())))
            assert process.wait() == 0, (workspace.root / "otnn.log").read_text()
        assert [run.info.status for run in workspace.search_runs("trial", tracking_uri)] == ["FINISHED"] * 4
    assert [trial.state.name for trial in load_trials()] == ["COMPLETE"] * 4
    for directory in (workspace.root, *workers, *workspace.root.parents[1].glob("scheduler*")):
        assert not [path for path in directory.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


def test_worker_environments_assign_gpus_round_robin():
    from otnn.runs.dask_executor import build_worker_environments

    environments = build_worker_environments(3, ["4", "7"], 2)
    assert [environment["CUDA_VISIBLE_DEVICES"] for environment in environments] == ["4", "7", "4"]
    assert "CUDA_VISIBLE_DEVICES" not in build_worker_environments(1, [], 2)[0]
