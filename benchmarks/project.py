"""Running commands as a user does, in a temporary project."""

import os
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import get_peak_bytes
from benchmarks.workload import Workload
from otnn.corpora.corpus import Corpus
from otnn.corpora.store import read_corpus

_EXTERNAL_STORE_VARIABLES = ("MLFLOW_TRACKING_URI", "OTNN_STUDY_STORAGE")
ENVIRONMENT = {name: value for name, value in os.environ.items() if name not in _EXTERNAL_STORE_VARIABLES}
ENVIRONMENT["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
PAIR_OPTIONS = ("--source", "vidgen", "--target", "ethos")
LABELED_ROW_COUNT = 500


def run_command(directory: Path, *command: object) -> int:
    """Run a command that must succeed, and return its peak memory in MB."""
    arguments = [str(argument) for argument in command]
    with (directory / "benchmark.log").open("w+") as log:
        process = subprocess.Popen(arguments, cwd=directory, env=ENVIRONMENT, stdout=log, stderr=log)
        _, wait_status, usage = os.wait4(process.pid, 0)
        if wait_status:
            log.seek(0)
            raise RuntimeError(f"{arguments} failed:\n{log.read()[-3000:]}")
    return get_peak_bytes(usage) >> 20


def measure_command_seconds(workload: Workload, directory: Path, *command: object) -> float:
    return workload.measure_seconds(lambda: run_command(directory, *command))


def get_or_create_project(workload: Workload) -> Path:
    """Return a project with the `cpu` preset and with Vidgen and Ethos embedded. All contenders share it."""
    directory = workload.scratch_directory / "project"
    if not directory.exists():
        overrides = ("--set=pairs=[{source: vidgen, target: ethos}]", f"--set=train.device={workload.device}")
        run_command(workload.scratch_directory, "otnn", "init", directory, "--preset", "cpu", *overrides)
        run_command(directory, "otnn", "data", "fetch", "ethos", "vidgen", "--from", workload.corpora_directory)
        run_command(directory, "otnn", "train", *PAIR_OPTIONS, "--set", "train.max_steps=1")
    return directory


def read_project_corpus(workload: Workload, name: str) -> Corpus:
    return read_corpus(get_or_create_project(workload) / "data", name)
