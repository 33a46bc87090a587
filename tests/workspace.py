"""A real project in a temporary directory, and helpers that run a user's commands in it."""

import contextlib
import io
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import requests
from fork_server import ForkedCommand
from synthetic_corpora import FAST_SETTINGS, generate_rows, write_labeled_csv

from otnn.cli.main import run
from otnn.cli.parser import STAGES
from otnn.project.paths import Project
from otnn.runs.index import RunIndex
from otnn.storage.files import read_json
from otnn.storage.urls import build_sqlite_url

CANARY_TEXT = "idiot loser zanzibarquokka w1 clown"
"""A target text with a unique word, which tests search for to detect leaked texts."""


@dataclass
class CommandResult:
    status: int
    stdout: str
    stderr: str

    @property
    def text(self):
        return self.stdout + self.stderr


@dataclass
class Workspace:
    root: Path

    @classmethod
    def create_with_synthetic_corpora(cls, root, encoder):
        """Create a project that trains `otnn` and `constant` from the corpus `big` to the corpus `small`."""
        root.mkdir()
        workspace = cls(root)
        workspace.run_otnn("init", "--preset", "demo")
        canary_rows = [(f"{CANARY_TEXT} w{index}", "abuse") for index in range(8)]
        rows_by_corpus = {
            "big": generate_rows(240, 1, noise=0.15),
            "small": generate_rows(200, 2, noise=0.15) + canary_rows,
        }
        for name, rows in rows_by_corpus.items():
            path = write_labeled_csv(root / f"{name}.csv", rows)
            workspace.run_otnn("data", "add", name, path, "--positive", "abuse")
        experiment = {
            "pairs": [{"source": "big", "target": "small"}],
            "methods": ["otnn", "constant"],
            "tune.trials": 0,
            "tune.methods": None,
            "train.encoder": str(encoder),
        }
        workspace.set_params(FAST_SETTINGS | experiment)
        return workspace

    def copy_to(self, root):
        return Workspace(Path(shutil.copytree(self.root, root)))

    def clone_to(self, root):
        self.run_command("git", "clone", "--quiet", ".", root)
        return Workspace(root)

    def run_otnn(self, *arguments, status=0, stdin=b"", **environment):
        """Run an `otnn` command in this process, which avoids import time, and assert that it exits with `status`."""
        stdout, stderr = io.StringIO(), io.StringIO()
        with (
            contextlib.chdir(self.root),
            contextlib.redirect_stdout(stdout),
            contextlib.redirect_stderr(stderr),
            patch("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin))),
            patch.dict(os.environ, environment),
        ):
            actual_status = run([str(argument) for argument in arguments])
        result = CommandResult(actual_status, stdout.getvalue(), stderr.getvalue())
        assert result.status == status, result.text
        return result

    def run_expecting_error(self, *arguments, **options):
        """Assert that an `otnn` command fails with exactly one line on stderr, and return that line."""
        (line,) = self.run_otnn(*arguments, status=1, **options).stderr.splitlines()
        return line

    def run_command(self, *command, status=0, **environment):
        """Run `command` in a subprocess, and assert that it succeeds if and only if `status` is 0."""
        process = subprocess.run(
            list(map(str, command)), cwd=self.root, env=os.environ | environment, capture_output=True, text=True
        )
        assert (process.returncode == 0) == (status == 0), process.stdout + process.stderr
        return CommandResult(process.returncode, process.stdout, process.stderr)

    @contextlib.contextmanager
    def start_command(self, *command, **environment):
        """Start `command` in the background, with its output in PROGRAM.log. Kill its process group on exit."""
        with (self.root / f"{Path(command[0]).name}.log").open("a") as log_file:
            process = subprocess.Popen(
                list(map(str, command)),
                cwd=self.root,
                env=os.environ | environment,
                stdout=log_file,
                stderr=log_file,
                start_new_session=True,
            )
            try:
                yield process
            finally:
                kill_process_group(process)

    def run_forked_otnn(self, *arguments, status=0, **environment):
        """Run an `otnn` command in a forked process, which has no import time, and assert its exit `status`."""
        with tempfile.TemporaryDirectory() as directory:
            output_paths = Path(directory, "stdout"), Path(directory, "stderr")
            actual_status = ForkedCommand(arguments, self.root, environment, *output_paths).wait()
            result = CommandResult(actual_status, *(path.read_text() for path in output_paths))
        assert result.status == status, result.text
        return result

    @contextlib.contextmanager
    def start_forked_otnn(self, *arguments, **environment):
        """Like `start_command("otnn", ...)`, in a forked process, which has no import time."""
        log_path = self.root / "otnn.log"
        process = ForkedCommand(arguments, self.root, environment, log_path, log_path)
        try:
            yield process
        finally:
            kill_process_group(process)

    @contextlib.contextmanager
    def start_mlflow_server(self, port):
        command = ("mlflow", "server", "--port", port, "--workers", 1, "--backend-store-uri", "sqlite:///server.db")
        with self.start_command(*command, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false") as process:
            wait_for_server(f"http://127.0.0.1:{port}/health")
            yield process

    def set_params(self, values):
        self.run_otnn("init", *(f"--set={key}={json.dumps(value)}" for key, value in values.items()))

    def run_stages(self, until="register", **environment):
        """Run the stages up to and including `until` in this process, without DVC."""
        stages = STAGES[: STAGES.index(until) + 1]
        results = [self.run_otnn("stage", stage, **environment) for stage in stages]
        return CommandResult(
            0, "".join(result.stdout for result in results), "".join(result.stderr for result in results)
        )

    @property
    def project(self):
        return Project(self.root, self.root)

    @property
    def run_index(self):
        """The index of `build/runs`."""
        return RunIndex.load(self.root / "build" / "runs")

    def list_cache_entries(self, kind):
        return self.project.cache.list_entries(kind)

    def read_study(self):
        """Return the JSON record of the only cached study."""
        (directory,) = self.list_cache_entries("studies")
        return read_json(directory / "study.json")

    def get_mlflow_client(self, uri=None):
        from mlflow import MlflowClient

        return MlflowClient(uri or build_sqlite_url(self.root / "mlflow.db"))

    def search_runs(self, kind=None, uri=None):
        """Return the MLflow runs whose `kind` tag equals `kind`, or all of them."""
        client = self.get_mlflow_client(uri)
        runs = client.search_runs([client.get_experiment_by_name("otnn").experiment_id])
        return [run for run in runs if kind in (None, run.data.tags["kind"])]

    def get_aliases(self, name="small", uri=None):
        """Return the version number of each alias of the registered model `name`."""
        registered_model = self.get_mlflow_client(uri).get_registered_model(name)
        return {alias: int(version) for alias, version in registered_model.aliases.items()}


def kill_process_group(process, signal_number=signal.SIGKILL):
    """Signal `process` and its children, and return its exit status."""
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal_number)
    return process.wait()


def wait_until(condition, timeout=180, interval=0.02):
    """Poll `condition` every `interval` seconds, and return its first truthy result."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"condition not met within timeout={timeout} s"
        time.sleep(interval)
    return value


def find_free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def wait_for_server(url):
    def is_healthy():
        try:
            return requests.get(url, timeout=60).ok
        except requests.ConnectionError:
            return False

    wait_until(is_healthy, interval=0.3)
