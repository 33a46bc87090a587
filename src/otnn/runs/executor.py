"""The executor interface, and the executor that uses the current process."""

from collections.abc import Iterable, Iterator
from typing import Any, Protocol

from otnn.runs.jobs import Job
from otnn.training.context import ExecutionContext


class Executor(Protocol):
    def run_jobs(self, jobs: Iterable[Job]) -> Iterator[tuple[Job, Any]]:
        """Yield each job with its result as it finishes. A job is drawn from `jobs` only when a worker is free."""


class SerialExecutor:
    def __init__(self, context: ExecutionContext) -> None:
        self._context = context

    def run_jobs(self, jobs: Iterable[Job]) -> Iterator[tuple[Job, Any]]:
        for job in jobs:
            yield job, job.try_run(self._context)
