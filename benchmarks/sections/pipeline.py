"""The demo's `dvc repro`, its model behind MLflow's server, and Dask's overhead per run."""

import itertools
import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import requests

from benchmarks.harness import Contender
from benchmarks.project import ENVIRONMENT, measure_command_seconds, run_command
from benchmarks.tables import SingleWorkloadSection
from benchmarks.workload import Workload, split_into_batches
from otnn.corpora.store import read_corpus
from otnn.corpora.transfer_data import TransferData
from otnn.inference.manifest import MANIFEST_FILE, ModelManifest
from otnn.methods.catalog import METHODS
from otnn.runs.data_cache import attach_data
from otnn.runs.executor import Executor, SerialExecutor
from otnn.runs.jobs import TrainingJob
from otnn.runs.spec import RunSpec
from otnn.settings.schema import ComputeSettings, Settings
from otnn.storage.cache import ArtifactCache
from otnn.training.context import ExecutionContext

RUN_COUNT = 100
SERVER_TIMEOUT_SECONDS = 120
REQUEST_TIMEOUT_SECONDS = 60
WARMUP_REQUEST_COUNT = 32
MAX_REQUEST_COUNT = 500


def measure_demo(workload: Workload) -> dict[str, float]:
    directory = workload.scratch_directory / "demo"
    options = ("--preset", "demo", "--set", f"train.device={workload.device}")
    run_command(workload.scratch_directory, "otnn", "init", directory, *options)
    values = {
        "The demo's `dvc repro`, s": measure_command_seconds(workload, directory, "dvc", "repro"),
        "Again, with nothing changed, s": measure_command_seconds(workload, directory, "dvc", "repro"),
    }
    with serve_logged_model(directory) as url:
        for concurrency, batch_size in ((1, 1), (8, 1), (8, 32)):
            values |= measure_serving(workload, url, concurrency, batch_size)
    return values | measure_scheduling(workload, directory)


def find_logged_model(project_directory: Path, method_name: str) -> Path:
    for manifest_path in project_directory.glob(f"mlruns/**/model/{MANIFEST_FILE}"):
        card = ModelManifest.read_directory(manifest_path.parent).card
        if card and card.method == method_name:
            return manifest_path.parents[2]
    raise RuntimeError(f"{project_directory} has no logged model of the method {method_name}.")


@contextmanager
def serve_logged_model(project_directory: Path) -> Iterator[str]:
    """Run `mlflow models serve` on the `otnn` method's model, and yield its URL."""
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        _, port = unused_socket.getsockname()
    model_directory = find_logged_model(project_directory, "otnn")
    server = subprocess.Popen(
        ["mlflow", "models", "serve", "-m", str(model_directory), "--env-manager", "local", "--port", str(port)],
        cwd=project_directory,
        env=ENVIRONMENT,
        start_new_session=True,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    try:
        url = f"http://127.0.0.1:{port}"
        wait_until_ready(url)
        yield url
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def wait_until_ready(url: str) -> None:
    deadline = time.monotonic() + SERVER_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        with suppress(requests.ConnectionError):
            if requests.get(f"{url}/ping", timeout=REQUEST_TIMEOUT_SECONDS).ok:
                return
        time.sleep(0.5)
    raise TimeoutError(f"The server at {url} was not ready within {SERVER_TIMEOUT_SECONDS} seconds.")


def measure_serving(workload: Workload, url: str, concurrency: int, batch_size: int) -> dict[str, float]:
    def measure_request_milliseconds(batch: list[str]) -> float:
        start_time = time.perf_counter()
        response = requests.post(f"{url}/invocations", json={"inputs": batch}, timeout=REQUEST_TIMEOUT_SECONDS)
        response.raise_for_status()
        return 1000 * (time.perf_counter() - start_time)

    _, texts = workload.read_texts(32)
    batches = split_into_batches(texts, batch_size)[:MAX_REQUEST_COUNT]
    with ThreadPoolExecutor(concurrency) as pool:
        list(pool.map(measure_request_milliseconds, batches[:WARMUP_REQUEST_COUNT]))
        stop_timer = workload.start_timer()
        latencies = list(pool.map(measure_request_milliseconds, batches))
        seconds = stop_timer()
    prefix = f"Serving MiniLM, concurrency {concurrency}, batch size {batch_size}"
    return {
        f"{prefix}: texts/s": len(batches) * batch_size / seconds,
        f"{prefix}: median ms": float(np.median(latencies)),
        f"{prefix}: 95th percentile ms": float(np.quantile(latencies, 0.95)),
    }


def measure_scheduling(workload: Workload, project_directory: Path) -> dict[str, float]:
    """Compare runs of `constant`, which trains nothing, on one local Dask worker and in this process."""
    from otnn.runs.dask_executor import DaskExecutor

    context = ExecutionContext(ArtifactCache(workload.scratch_directory / "dask" / "cache"))
    method = METHODS["constant"]
    data = TransferData.split(None, read_corpus(project_directory / "data", "demo-chat"), None, 0)
    spec = RunSpec.create(method.name, method, method.resolve_settings(Settings(), {}), 0, project_directory)
    spec = attach_data(spec, data, context.cache)
    seeds = itertools.count()

    def measure_run_seconds(executor: Executor, run_count: int) -> float:
        jobs = [TrainingJob(replace(spec, seed=next(seeds))) for _ in range(run_count)]
        return workload.measure_seconds(lambda: list(executor.run_jobs(jobs)))

    measure_run_seconds(SerialExecutor(context), 1)
    serial_seconds = measure_run_seconds(SerialExecutor(context), RUN_COUNT)
    with closing(DaskExecutor(context, ComputeSettings(workers=1))) as executor:
        startup_seconds = measure_run_seconds(executor, 1)
        dask_seconds = measure_run_seconds(executor, RUN_COUNT)
    return {
        "Starting a local Dask worker, imports included, s": startup_seconds,
        "Dask's overhead per run, ms": 1000 * (dask_seconds - serial_seconds) / RUN_COUNT,
    }


SECTION = SingleWorkloadSection(
    "Pipeline, serving and scheduling", [Contender("demo", measure_demo, tunes_allocator=True)]
)
