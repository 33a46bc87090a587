"""Commands that are killed, run out of disk space or run concurrently, as real processes."""

import hashlib
import shutil
import signal
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import optuna
import pytest
from synthetic_corpora import generate_rows, write_labeled_csv
from workspace import find_free_port, kill_process_group, wait_until

from otnn.corpora.catalog import DATASETS

TRAIN_ARGUMENTS = ("train", "--source", "big", "--target", "small")
TUNE_ARGUMENTS = ("tune", "--source", "big", "--target", "small")
for_each_signal = pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT], ids=["SIGKILL", "SIGINT"])


def find_temporary_files(workspace):
    temporary_paths = list(workspace.root.glob(".otnn/cache/work/*"))
    for name in ("build", "data", "runs"):
        paths = (workspace.root / name).rglob("*")
        temporary_paths += [path for path in paths if path.name.endswith((".part", ".checkpoint"))]
    return temporary_paths


def load_trials(workspace):
    return optuna.load_study(study_name=None, storage=f"sqlite:///{workspace.root / 'optuna.db'}").trials


def read_log(workspace):
    return (workspace.root / "otnn.log").read_text()


def read_last_test_scores(workspace):
    index = workspace.run_index
    return index.get_run(index.entries[-1]).read_scored_rows("test")


@for_each_signal
def test_train_stage_resumes_from_checkpoint_after_signal(signal_number, workspace, template, tmp_path):
    settings = {"methods": ["otnn"], "seeds": [0, 1], "compute.checkpoint_seconds": 0.05}
    workspace.set_params(settings)
    workspace.run_stages("tune")

    def has_second_run_checkpoint():
        return workspace.list_cache_entries("runs") and any(workspace.root.glob(".otnn/cache/work/*/*.checkpoint"))

    with workspace.start_forked_otnn("stage", "train") as process:
        wait_until(has_second_run_checkpoint)
        assert kill_process_group(process, signal_number) != 0
    (finished_directory,) = workspace.list_cache_entries("runs")
    modified_time = (finished_directory / "run.json").stat().st_mtime_ns
    assert "Traceback" not in read_log(workspace)

    assert "Training 1 of 2" in workspace.run_otnn("stage", "train").stderr
    assert (finished_directory / "run.json").stat().st_mtime_ns == modified_time
    assert not find_temporary_files(workspace)
    uninterrupted = template.copy_to(tmp_path / "uninterrupted")
    uninterrupted.set_params(settings | {"seeds": [1]})
    uninterrupted.run_stages("train")
    assert read_last_test_scores(workspace).equals(read_last_test_scores(uninterrupted))


@for_each_signal
def test_tune_retries_only_running_trial_after_signal(signal_number, workspace):
    workspace.set_params({"train.epochs": 8, "train.max_steps": None})  # Long enough to interrupt a trial.
    workspace.run_otnn(*TUNE_ARGUMENTS, "--trials", 1)
    with workspace.start_forked_otnn(*TUNE_ARGUMENTS, "--trials", 3) as process:
        wait_until(lambda: any(trial.intermediate_values for trial in load_trials(workspace)[1:]))
        kill_process_group(process, signal_number)
    trials_before = load_trials(workspace)
    interrupted_trial = trials_before[-1]
    assert interrupted_trial.state.name == "RUNNING"

    workspace.run_otnn(*TUNE_ARGUMENTS, "--trials", 3)
    trials = load_trials(workspace)
    assert len(trials) == 3 and {trial.state.name for trial in trials} <= {"COMPLETE", "PRUNED"}
    assert trials[0] == trials_before[0]
    assert trials[interrupted_trial.number].params == interrupted_trial.params
    assert not find_temporary_files(workspace)


@pytest.mark.parametrize(
    "trigger_pattern", [".otnn/.mlflow.db.*", "mlruns/*/*/artifacts/run.json", "mlruns/*/models/*/artifacts"]
)
def test_register_stage_creates_one_version_after_kill(trigger_pattern, workspace):
    workspace.run_stages("report")
    with workspace.start_forked_otnn("stage", "register") as process:
        wait_until(lambda: any(workspace.root.glob(trigger_pattern)), interval=0.001)
        assert kill_process_group(process) != 0
    workspace.run_otnn("stage", "register")
    client, runs = workspace.get_mlflow_client(), workspace.search_runs()
    assert [run.info.status for run in runs] == ["FINISHED"] * 3
    assert len(client.search_model_versions()) == 1
    assert len(client.search_logged_models([runs[0].info.experiment_id])) == 1
    workspace.run_otnn("predict", "models:/small@challenger", "small.csv")


@for_each_signal
def test_fetch_leaves_no_files_and_can_be_repeated_after_signal(signal_number, workspace, monkeypatch):
    lines = [f"{text};{int(label == 'abuse')}\n" for text, label in generate_rows(60, 3)]
    content = "".join(["comment;isHate\n", *lines]).encode()
    response_started, response_released = threading.Event(), threading.Event()

    class StallingHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content[:100])
            response_started.set()
            response_released.wait(60)
            self.wfile.write(content[100:])

    recorded_data = (workspace.root / "data.dvc").read_text()
    with ThreadingHTTPServer(("127.0.0.1", 0), StallingHandler) as server:
        server.handle_error = lambda *arguments: None
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = {"OTNN_CORPUS_MIRROR": f"http://127.0.0.1:{server.server_port}/"}
        with workspace.start_command("otnn", "data", "fetch", "ethos", **environment) as process:
            assert response_started.wait(60)
            kill_process_group(process, signal_number)
        response_released.set()
        assert (workspace.root / "data.dvc").read_text() == recorded_data
        assert not (workspace.root / "data/ethos").exists()

        monkeypatch.setitem(vars(DATASETS["ethos"].files[0]), "sha256", hashlib.sha256(content).hexdigest())
        workspace.run_otnn("data", "fetch", "ethos", **environment)
        server.shutdown()
    assert "ethos  " in workspace.run_otnn("data", "list").stdout
    assert not find_temporary_files(workspace)
    assert not list(workspace.root.glob(".otnn/**/*.part"))


def test_train_keeps_run_when_tracking_server_stops_and_stores_no_password(workspace):
    port = find_free_port()
    tracking_uri = f"http://user:hunter2@127.0.0.1:{port}"
    environment = {"MLFLOW_TRACKING_URI": tracking_uri, "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"}
    with (
        workspace.start_mlflow_server(port) as server_process,
        workspace.start_command("otnn", *TRAIN_ARGUMENTS, "--seed", 5, **environment) as train_process,
    ):
        wait_until(lambda: workspace.list_cache_entries("tokens"))
        kill_process_group(server_process)
        assert train_process.wait() == 1
    assert "Trained runs are kept" in read_log(workspace).splitlines()[-1]
    with workspace.start_mlflow_server(port):
        workspace.run_stages(**environment)
        assert len(workspace.search_runs("run", tracking_uri)) == 3
        workspace.run_otnn("promote", "small", **environment)
        workspace.run_otnn("predict", "small", "small.csv", **environment)
    assert not (workspace.root / "mlflow.db").exists()
    assert not [path for path in workspace.root.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


def test_train_reports_full_disk_in_one_line_and_damages_nothing(template, tmp_path):
    mount_point = tmp_path / "disk"
    mount_point.mkdir()
    mount_command = ["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", mount_point]
    if subprocess.run(mount_command, capture_output=True).returncode:
        pytest.skip("needs permission to mount a small file system")
    try:
        workspace = template.copy_to(mount_point / "project")
        workspace.run_forked_otnn(*TRAIN_ARGUMENTS)
        (run_directory,) = workspace.list_cache_entries("runs")
        expected_contents = {path: path.read_bytes() for path in run_directory.rglob("*") if path.is_file()}
        filler_path = mount_point / "filler"
        # The disk fills while the rows, the weights and MLflow's copy are written, respectively.
        for free_bytes in (0, 60_000, 700_000):
            filler_path.write_bytes(b"")
            filler_path.write_bytes(bytes(shutil.disk_usage(mount_point).free - free_bytes))
            (line,) = workspace.run_forked_otnn(*TRAIN_ARGUMENTS, "--seed", 1, status=1).stderr.splitlines()
            assert "disk is full" in line
        filler_path.unlink()
        workspace.run_forked_otnn(*TRAIN_ARGUMENTS, "--seed", 1)
        assert all(path.read_bytes() == content for path, content in expected_contents.items())
        assert not find_temporary_files(workspace)
        assert [run.info.status for run in workspace.search_runs()] == ["FINISHED"] * 2
    finally:
        subprocess.run(["umount", "--lazy", mount_point], check=True)


def test_concurrent_commands_share_new_project(workspace):
    corpus_path = write_labeled_csv(workspace.root / "more.csv", generate_rows(40, 9))
    with (
        workspace.start_forked_otnn(*TRAIN_ARGUMENTS) as first,
        workspace.start_forked_otnn(*TRAIN_ARGUMENTS) as second,
        workspace.start_forked_otnn("data", "add", "a", corpus_path, "--positive", "abuse") as third,
        workspace.start_forked_otnn("data", "add", "b", corpus_path, "--positive", "abuse") as fourth,
    ):
        assert [process.wait() for process in (first, second, third, fourth)] == [0] * 4, read_log(workspace)
    assert len(workspace.list_cache_entries("runs")) == len(workspace.search_runs()) == 1
    assert not find_temporary_files(workspace)
    assert {"a", "b"} <= {line.split()[0] for line in workspace.run_otnn("data", "list").stdout.splitlines()}
