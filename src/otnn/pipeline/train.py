"""The train stage: train the runs that the cache lacks, and copy exactly the requested runs to `build/runs`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from otnn.errors import OtnnError
from otnn.papers.cascade import build_cascade_run
from otnn.papers.variants import OLID_JOINT_TARGET, create_cascade_entry, select_cascade_levels
from otnn.pipeline.execution import create_run_spec
from otnn.pipeline.grid_trainer import GridTrainer
from otnn.pipeline.inputs import TrainInputs, needs_learned_embeddings
from otnn.pipeline.plan import RunGroup, format_split_path, plan_run_groups
from otnn.pipeline.splits import load_split, read_skipped_splits
from otnn.project.paths import Project
from otnn.runs.directory import Run
from otnn.runs.index import RunIndex, RunIndexEntry
from otnn.runs.spec import RunSpec
from otnn.settings.schema import Settings
from otnn.storage.files import write_atomically
from otnn.tuning.records import STUDY_FILE, StudyRecord


@dataclass(frozen=True)
class PlannedRun:
    entry: RunIndexEntry
    spec: RunSpec | None
    """None if the run is skipped. Its `keep_model` is true if it keeps its weights whatever its rank."""


def run_stage(project: Project, settings: Settings) -> None:
    planned_runs = list(plan_runs(project, settings))
    trainer = GridTrainer(project, settings, [(run.entry, run.spec) for run in planned_runs if run.spec])
    finalist_keys = trainer.train_runs()

    with write_atomically(project.build_directory / "runs") as output_directory:
        index = RunIndex(output_directory, [])
        for planned_run in planned_runs:
            entry, spec = planned_run.entry, planned_run.spec
            if spec and (failure := trainer.failures.get(spec.key)):
                entry = entry.replace(status=failure.status, reason=failure.reason)
            elif spec:
                cached_run = Run(project.cache.get_path("runs", spec.key))
                with_model = spec.keep_model or (bool(entry.family) and spec.key in finalist_keys)
                cached_run.copy_to(output_directory / entry.path, with_model=with_model, name=entry.name)
            index.entries.append(entry)
        if not index.finished:
            first_entry = index.entries[0]
            raise OtnnError(f"No run finished. {first_entry.path}: {first_entry.reason}")
        _add_cascade_run(project, settings, index)
        index.save()


def plan_runs(project: Project, settings: Settings) -> Iterator[PlannedRun]:
    """Yield each run of the experiment. This reads the outputs of the earlier stages, and trains nothing."""
    skipped_pairs = TrainInputs.read(project).skipped_pairs
    skipped_splits = read_skipped_splits(project)
    load_data = cache(partial(load_split, project))
    for group, tuned_values in _attach_tuned_values(project, plan_run_groups(project, settings)):
        skip_reason = skipped_pairs.get(str(group.pair)) or skipped_splits.get(group.split_path)
        for seed in settings.seeds:
            entry = _create_index_entry(group, seed)
            if skip_reason:
                yield PlannedRun(entry.replace(status="skipped", reason=skip_reason), None)
                continue
            spec = create_run_spec(project, group, load_data(entry.split_path), seed, tuned_values)
            keep_model = seed == settings.seeds[0] and _needs_model(group)
            yield PlannedRun(entry, replace(spec, keep_model=keep_model))


def _attach_tuned_values(project: Project, groups: list[RunGroup]) -> Iterator[tuple[RunGroup, dict[str, Any]]]:
    """Pair each group with its entry's tuned values. An entry that tuning changed is also yielded untuned."""
    for group in groups:
        study_path = project.build_directory / "tune" / str(group.pair) / group.entry.name / STUDY_FILE
        tuned_values = StudyRecord.read(study_path).selected_values if study_path.exists() else {}
        yield group, tuned_values
        if tuned_values and group.role == "main":
            yield replace(group, role="untuned", name_suffix="-untuned"), {}


def _create_index_entry(group: RunGroup, seed: int) -> RunIndexEntry:
    return RunIndexEntry(
        source=group.pair.source,
        target=group.pair.target,
        name=group.name,
        method=group.method.name,
        seed=seed,
        role=group.role,
        base_name=group.entry.name,
        varied_settings=dict(group.varied_settings),
        family=group.family,
        split_path=group.split_path,
    )


def _needs_model(group: RunGroup) -> bool:
    """Return whether `registry.methods` lists `group`, or the report loads its model."""
    is_listed = bool(group.family) and group.settings.registry.methods is not None
    is_main_otnn = group.role == "main" and group.method.name == "otnn"
    return is_listed or (is_main_otnn and needs_learned_embeddings(group.settings.analyses))


def _add_cascade_run(project: Project, settings: Settings, index: RunIndex) -> None:
    """If each OLID level has a candidate, add the cascade of the best three to `index`."""
    level_runs = select_cascade_levels(index)
    if level_runs is None:
        return
    entry = create_cascade_entry(level_runs, format_split_path(OLID_JOINT_TARGET, settings.split))
    data = load_split(project, entry.split_path)
    cached_run = Run(build_cascade_run(level_runs, data, project.cache, project.commit))
    cached_run.copy_to(index.directory / entry.path)
    index.entries.append(entry)
