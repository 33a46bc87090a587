"""The executor that distributes jobs over Dask workers: local ones, or those of a running scheduler."""

import logging
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

from distributed import Client, KilledWorker, Nanny, Scheduler, SpecCluster, as_completed

from otnn.encoder.hardware import (
    HardwareProfile,
    clear_hardware_profiles,
    detect_hardware_profile,
    resolve_device_spec,
)
from otnn.errors import OtnnError
from otnn.progress import ignore_progress
from otnn.runs.dask_worker import CacheUploadPlugin, JobRequest, handle_request, pack_directory, unpack_archive
from otnn.runs.data_cache import get_data_entry
from otnn.runs.jobs import HardwareMismatchError, Job, JobFailure, TrainingJob
from otnn.runs.spec import RunSpec
from otnn.settings.schema import ComputeSettings
from otnn.storage.source_hash import hash_source
from otnn.training.context import ExecutionContext

logger = logging.getLogger(__name__)

_CONNECT_TIMEOUT_SECONDS = 10
_WORKER_TIMEOUT_SECONDS = 600
_THREAD_COUNT_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS")


class DaskExecutor:
    """Local workers share the client's cache. A scheduler's workers share no disk with the client.

    It connects only when it is first needed, so a finished grid needs no cluster.
    """

    def __init__(self, context: ExecutionContext, settings: ComputeSettings) -> None:
        self._context = context
        self._settings = settings
        self._client: Any = None
        self._cluster: Any = None
        self._plugin_prefix = f"otnn-{uuid4().hex}"
        self._plugin_names: set[str] = set()

    def run_jobs(self, jobs: Iterable[Job]) -> Iterator[tuple[Job, Any]]:
        pending_jobs = iter(jobs)
        jobs_by_future: dict[Any, Job] = {}
        completed_futures = None
        while True:
            while len(jobs_by_future) < self._count_workers() and (job := next(pending_jobs, None)):
                future = self._submit_job(job)
                jobs_by_future[future] = job
                completed_futures = completed_futures or as_completed(loop=self._client.loop)
                completed_futures.add(future)
            if not jobs_by_future or completed_futures is None:
                return
            future = next(completed_futures)
            job = jobs_by_future.pop(future)
            yield job, self._collect_result(job, future)

    def detect_hardware_profile(self) -> HardwareProfile:
        """Return the profile of one of the workers."""
        return self._connect().submit(detect_hardware_profile, pure=False).result()

    def close(self) -> None:
        if self._client is not None:
            if self._client.status == "running":
                for name in self._plugin_names:
                    self._client.unregister_worker_plugin(name)
            self._client.close()
        if self._cluster is not None:
            self._cluster.close()

    def _count_workers(self) -> int:
        return max(1, len(self._client.nthreads())) if self._client else 1

    def _connect(self) -> Any:
        if self._client is None:
            address = self._settings.scheduler
            self._cluster = None if address else _start_local_cluster(self._settings.workers, self._context)
            try:
                self._client = Client(address or self._cluster, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
                if not self._client.nthreads():
                    logger.info("Waiting for a worker to join the scheduler.")
                worker_count = 1 if address else self._settings.workers
                self._client.wait_for_workers(worker_count, timeout=_WORKER_TIMEOUT_SECONDS)
            except (OSError, ValueError) as error:
                message = f"No Dask scheduler with workers answers at {address}. Check compute.scheduler."
                raise OtnnError(message) from error
        return self._client

    def _submit_job(self, job: Job) -> Any:
        client = self._connect()
        shares_cache = self._settings.scheduler is None
        if not shares_cache:
            for kind, key, directory in self._list_inputs(job.spec):
                name = f"{self._plugin_prefix}-{kind}-{key}"
                if name not in self._plugin_names:
                    client.register_plugin(CacheUploadPlugin(kind, key, pack_directory(directory)), name=name)
                    self._plugin_names.add(name)
        context = replace(self._context, progress=ignore_progress, resident_encoder={})
        request = JobRequest(job, context, shares_cache, hash_source("."))
        return client.submit(handle_request, request, key=f"otnn-{job.spec.name}-{uuid4().hex}")

    def _list_inputs(self, spec: RunSpec) -> list[tuple[str, str, Path]]:
        """Return the kind, key and directory of each cache entry that a remote worker needs."""
        from otnn.runs.execute import precompute_features

        settings = spec.settings.train
        local_device = resolve_device_spec(settings.device, settings.precision, detect_hardware_profile)
        # Embeddings are keyed by device, so a worker with another one computes its own.
        feature_entries = precompute_features(spec, self._context, with_embeddings=local_device == spec.device)
        entries = [get_data_entry(spec, self._context.cache), *feature_entries]
        encoders = [("encoders", snapshot.revision, snapshot.directory) for snapshot in spec.encoders.values()]
        return [(entry.parent.name, entry.name, entry) for entry in entries] + encoders

    def _collect_result(self, job: Job, future: Any) -> Any:
        try:
            result = future.result()
        except KilledWorker:
            return JobFailure("failed", "Every worker that took it died, probably for lack of memory.")
        finally:
            future.release()
        cache = self._context.cache
        if isinstance(result, HardwareMismatchError):
            clear_hardware_profiles(cache)
        if isinstance(result, Exception):
            raise result
        if isinstance(job, TrainingJob) and isinstance(result, bytes):
            return cache.get_or_build("runs", job.spec.key, partial(unpack_archive, result), job.is_complete)
        return result


def build_worker_environments(worker_count: int, gpu_ids: list[str], thread_count: int) -> list[dict[str, str]]:
    """Return each local worker's environment: its thread count, and a GPU assigned round-robin."""
    environments = [dict.fromkeys(_THREAD_COUNT_VARIABLES, str(thread_count)) for _ in range(worker_count)]
    if gpu_ids:
        for index, environment in enumerate(environments):
            environment["CUDA_VISIBLE_DEVICES"] = gpu_ids[index % len(gpu_ids)]
    return environments


def _start_local_cluster(worker_count: int, context: ExecutionContext) -> Any:
    import dask
    import torch

    gpu_count = torch.cuda.device_count()
    visible_gpus = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpu_ids = visible_gpus.split(",")[:gpu_count] if visible_gpus else [str(index) for index in range(gpu_count)]
    thread_count = context.thread_count or max(1, torch.get_num_threads() // worker_count)
    # Dask's defaults would give each worker one thread, and make its allocator return memory after every step.
    dask.config.set({"distributed.nanny.pre-spawn-environ": {}, "distributed.worker.profile.enabled": False})
    loopback_options = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    worker_options = loopback_options | {
        "nthreads": 1,
        "memory_limit": 0,
        "local_directory": str(context.cache.root.parent),
        "silence_logs": logging.ERROR,
    }
    workers = {
        index: {"cls": Nanny, "options": worker_options | {"env": environment}}
        for index, environment in enumerate(build_worker_environments(worker_count, gpu_ids, thread_count))
    }
    scheduler = {"cls": Scheduler, "options": loopback_options | {"port": 0}}
    return SpecCluster(workers=workers, scheduler=scheduler, silence_logs=logging.ERROR)
