"""Training of a grid's runs into the cache, and the choice of the runs that keep their weights."""

import logging
import time
from collections.abc import Collection, Iterator
from dataclasses import replace

from otnn.pipeline.execution import open_executor
from otnn.progress import format_duration
from otnn.project.paths import Project
from otnn.runs.directory import Run
from otnn.runs.index import RunIndexEntry, group_candidate_entries
from otnn.runs.jobs import JobFailure, TrainingJob
from otnn.runs.ranking import Candidate, sort_candidates
from otnn.runs.spec import RunSpec
from otnn.settings.schema import Settings
from otnn.storage.files import remove_path

logger = logging.getLogger(__name__)

_FINALIST_COUNT = 2
"""For each target: the challenger and the runner-up."""


class GridTrainer:
    """A run keeps its weights if its `RunSpec.keep_model` is true, or if it is a finalist's first seed."""

    def __init__(self, project: Project, settings: Settings, runs: list[tuple[RunIndexEntry, RunSpec]]) -> None:
        self._project = project
        self._settings = settings
        self._keys_by_path = {entry.path: spec.key for entry, spec in runs}
        self._candidate_groups = group_candidate_entries(entry for entry, _ in runs)
        self._specs_by_key: dict[str, RunSpec] = {}
        self._paths_by_key: dict[str, str] = {}
        for entry, spec in runs:
            duplicate = self._specs_by_key.get(spec.key)
            if duplicate is None or (spec.keep_model and not duplicate.keep_model):
                self._specs_by_key[spec.key] = spec
                self._paths_by_key[spec.key] = entry.path
        self._candidates_by_keys: dict[tuple[str, ...], Candidate] = {}
        self.failures: dict[str, JobFailure] = {}
        """By run key."""

    def train_runs(self) -> set[str]:
        """Train each distinct run that the cache lacks, and return the keys of the finalists' first seeds."""
        self._train_uncached_runs()
        # An outranked run can become a finalist later, for example when the winner is removed from `methods`.
        while True:
            finalist_keys = self._select_finalist_keys()
            jobs = [self._create_job(key, keep_model=True) for key in sorted(finalist_keys)]
            if not (jobs := [job for job in jobs if not self._is_cached(job)]):
                return finalist_keys
            logger.info("Training %d of the best runs again, for their weights.", len(jobs))
            for _ in self._run_jobs(jobs):
                self._candidates_by_keys.clear()  # On a GPU, the new predictions can differ.

    def _train_uncached_runs(self) -> None:
        """New weights are deleted as soon as their run is outranked, so that disk use does not grow with the grid."""
        pending_keys = [key for key, spec in self._specs_by_key.items() if not self._is_cached(TrainingJob(spec))]
        logger.info("Training %d of %d runs; the cache has the rest.", len(pending_keys), len(self._specs_by_key))
        provisional_keys = {key for key in pending_keys if not self._specs_by_key[key].keep_model}
        provisional_keys &= self._select_finalist_keys(pending_keys)
        for done_key in self._run_jobs([self._create_job(key, key in provisional_keys) for key in pending_keys]):
            pending_keys.remove(done_key)
            for key in provisional_keys - self._select_finalist_keys(pending_keys):
                provisional_keys.remove(key)
                remove_path(self._get_run(key).directory / "model")

    def _select_finalist_keys(self, pending_keys: Collection[str] = ()) -> set[str]:
        """Return the first seeds' keys of each target's best candidates, and of those with a run in `pending_keys`."""
        finalist_keys = set()
        candidates_by_target: dict[str, list[Candidate]] = {}
        for entries in self._candidate_groups:
            keys = tuple(key for entry in entries if (key := self._keys_by_path[entry.path]) not in self.failures)
            if any(key in pending_keys for key in keys):
                finalist_keys.add(keys[0])
            elif keys:
                entry = entries[0]
                candidate = Candidate(entry.source, entry.name, entry.family, list(map(self._get_run, keys)))
                # Reusing the object avoids reading its predictions again.
                candidate = self._candidates_by_keys.setdefault(keys, candidate)
                candidates_by_target.setdefault(entry.target, []).append(candidate)
        for candidates in candidates_by_target.values():
            finalist_keys |= {candidate.runs[0].key for candidate in sort_candidates(candidates)[:_FINALIST_COUNT]}
        return finalist_keys

    def _run_jobs(self, jobs: list[TrainingJob]) -> Iterator[str]:
        """Run `jobs`, record their failures and log the progress. Yield each one's run key when it ends."""
        start_time = time.monotonic()
        with open_executor(self._project, self._settings) as executor:
            for done_count, (job, result) in enumerate(executor.run_jobs(jobs), start=1):
                key = job.spec.key
                if isinstance(result, JobFailure):
                    self.failures[key] = result
                    outcome = f"{result.status}. {result.reason}"
                else:
                    run = Run(result)
                    is_baseline = run.record.method == "constant"
                    scores = run.metrics.constant["validation"] if is_baseline else run.metrics.validation
                    macro_f1 = scores["macro_f1"] or 0
                    outcome = f"{run.record.validation_title} macro-F1 {100 * macro_f1:.1f}"
                seconds_per_run = (time.monotonic() - start_time) / done_count
                remaining_seconds = seconds_per_run * (len(jobs) - done_count)
                estimate = f" (about {format_duration(remaining_seconds)} left)" if remaining_seconds else ""
                logger.info("[%d/%d] %s: %s%s", done_count, len(jobs), self._paths_by_key[key], outcome, estimate)
                yield key

    def _create_job(self, key: str, keep_model: bool) -> TrainingJob:
        spec = self._specs_by_key[key]
        return TrainingJob(replace(spec, keep_model=keep_model or spec.keep_model))

    def _is_cached(self, job: TrainingJob) -> bool:
        return job.is_complete(self._get_run(job.spec.key).directory)

    def _get_run(self, key: str) -> Run:
        return Run(self._project.cache.get_path("runs", key))
