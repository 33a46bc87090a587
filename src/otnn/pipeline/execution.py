"""Executors and run specifications for a project, shared by the stages and the commands.

The first stage imports this, so it must load neither pandas nor torch at import time.
"""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

from otnn.encoder.hardware import HardwareProfile, ProfileLoader, load_hardware_profile
from otnn.errors import OtnnError
from otnn.pipeline.plan import RunGroup
from otnn.progress import ProgressBar
from otnn.project.paths import Project
from otnn.runs.executor import Executor, SerialExecutor
from otnn.runs.spec import RunSpec
from otnn.settings.schema import Settings
from otnn.training.context import ExecutionContext

if TYPE_CHECKING:
    from otnn.corpora.transfer_data import TransferData
    from otnn.runs.dask_executor import DaskExecutor


def create_execution_context(project: Project, settings: Settings) -> ExecutionContext:
    return ExecutionContext(
        project.cache,
        progress=ProgressBar(),
        checkpoint_seconds=settings.compute.checkpoint_seconds,
        thread_count=settings.compute.threads,
    )


@contextmanager
def open_executor(project: Project, settings: Settings) -> Iterator[Executor]:
    """Yield the executor that the `compute` settings select."""
    if settings.compute.workers or settings.compute.scheduler:
        with closing(_create_dask_executor(project, settings)) as executor:
            yield executor
    else:
        yield SerialExecutor(create_execution_context(project, settings))


def create_profile_loader(project: Project, settings: Settings) -> ProfileLoader:
    """Return a memoized loader of the profile of the machine that trains: a scheduler's worker, or this one.

    Profiles are cached on disk, so only the first call in a project imports torch or connects to the scheduler.
    """

    def detect_worker_profile() -> HardwareProfile:
        with closing(_create_dask_executor(project, settings)) as executor:
            return executor.detect_hardware_profile()

    @cache
    def load_profile() -> HardwareProfile:
        if address := settings.compute.scheduler:
            return load_hardware_profile(project.cache, machine_id=address, detect=detect_worker_profile)
        return load_hardware_profile(project.cache)

    return load_profile


def create_run_spec(
    project: Project, group: RunGroup, data: "TransferData", seed: int, tuned_values: Mapping[str, Any] | None = None
) -> RunSpec:
    """Return the specification of one run of `group`, and store its rows in the project's cache."""
    from otnn.runs.data_cache import attach_data

    settings = group.resolve_settings(tuned_values)
    load_profile = create_profile_loader(project, group.settings)
    spec = RunSpec.create(group.name, group.method, settings, seed, project.home, load_profile)
    return replace(attach_data(spec, data, project.cache), commit=project.commit)


def _create_dask_executor(project: Project, settings: Settings) -> "DaskExecutor":
    try:
        from otnn.runs.dask_executor import DaskExecutor
    except ImportError:
        raise OtnnError(
            "compute.workers and compute.scheduler need Dask. "
            "Install otnn with its cluster extra: pip install '.[cluster]'."
        ) from None
    return DaskExecutor(create_execution_context(project, settings), settings.compute)
