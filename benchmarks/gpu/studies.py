"""Trials per hour of `otnn tune` on one GPU: OT^NN from Vidgen to Ethos in the `gpu` preset, unpruned."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tabulate import tabulate

from benchmarks.project import ENVIRONMENT
from benchmarks.workload import ENCODERS
from otnn.errors import OtnnError
from otnn.storage.files import read_json

STEPS_PER_TRIAL = 300
_TRIALS_PER_WORKER = 3
_SENTENCE_ENCODER = ENCODERS["minilm"]


def measure_studies(
    encoders: dict[str, Path], corpora_directory: Path, worker_counts: list[int], baseline_directory: Path | None
) -> str:
    """Return a table with one row per encoder. `baseline_directory` holds another version's `otnn` package."""
    source_directories = {"otnn": None} | ({"baseline": baseline_directory.resolve()} if baseline_directory else {})
    rows = {name: {"Encoder": name} for name in encoders}
    with TemporaryDirectory() as temporary_directory:
        for version_name, source_directory in source_directories.items():
            project = _Project(Path(temporary_directory) / version_name, source_directory, corpora_directory)
            for encoder_name, encoder_directory in encoders.items():
                for worker_count in worker_counts:
                    rate, seconds = project.measure_study(encoder_directory, worker_count)
                    column = f"{version_name}, {worker_count} workers"
                    rows[encoder_name][column] = f"{rate:,.0f}"
                    print(f"{encoder_name}, {column}: {rate:,.0f} trials/h; {seconds:.0f} s in all", file=sys.stderr)
    return tabulate(list(rows.values()), "keys", "github", disable_numparse=True)


class _Project:
    def __init__(self, directory: Path, source_directory: Path | None, corpora_directory: Path) -> None:
        self._directory = directory
        self._environment = dict(ENVIRONMENT)
        if source_directory:
            search_paths = [str(source_directory), os.environ.get("PYTHONPATH", "")]
            self._environment["PYTHONPATH"] = os.pathsep.join(filter(None, search_paths))
        directory.mkdir()
        settings = [f"train.max_steps={STEPS_PER_TRIAL}", f"neighbors.encoder={_SENTENCE_ENCODER}", "tune.prune=false"]
        if source_directory is None:
            settings.append("train.cuda_graphs=true")
        self._run_otnn("init", "--preset=gpu", *(f"--set={setting}" for setting in settings))
        self._run_otnn("data", "fetch", "ethos", "vidgen", "--from", str(corpora_directory))

    def measure_study(self, encoder_directory: Path, worker_count: int) -> tuple[float, float]:
        """Return trials per hour, without each worker's start-up and first trial, and the command's seconds."""
        studies_directory = self._directory / ".otnn" / "cache" / "studies"
        shutil.rmtree(studies_directory, ignore_errors=True)
        (self._directory / "optuna.db").unlink(missing_ok=True)
        parallel_count = max(1, worker_count)
        arguments = [f"--trials={_TRIALS_PER_WORKER * parallel_count}", f"--workers={worker_count}"]
        start_time = time.perf_counter()
        self._run_otnn(
            "tune", "--source=vidgen", "--target=ethos", f"--set=train.encoder={encoder_directory}", *arguments
        )
        seconds = time.perf_counter() - start_time

        (record_path,) = studies_directory.glob("*/study.json")
        trials = read_json(record_path)["trials"]
        if failures := [trial["reason"] for trial in trials if trial["state"] != "complete"]:
            raise OtnnError(f"A trial with {encoder_directory} did not complete: {failures[0]}")
        end_times = sorted(trial["finished"] for trial in trials)[parallel_count - 1 :]
        return 3600 * (len(end_times) - 1) / (end_times[-1] - end_times[0]), seconds

    def _run_otnn(self, *arguments: str) -> None:
        command = [sys.executable, "-m", "otnn", *arguments]
        result = subprocess.run(command, cwd=self._directory, env=self._environment, capture_output=True, text=True)
        if result.returncode:
            raise OtnnError(f"`otnn {' '.join(arguments)}` failed:\n{result.stderr[-3000:]}")
