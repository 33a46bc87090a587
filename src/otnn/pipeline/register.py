"""The `register` stage. It always runs, and adds to MLflow the runs, studies, report and versions that are missing."""

import os
from collections.abc import Mapping

from otnn.errors import OtnnError
from otnn.pipeline.build_outputs import import_build_outputs
from otnn.project.champion_store import restore_registry, sync_histories
from otnn.project.paths import Project
from otnn.project.tracking import open_project_store
from otnn.project.weight_links import link_duplicate_weights
from otnn.registry.registered_model import CHALLENGER, RegisteredModel, get_run_key
from otnn.runs.directory import Run
from otnn.runs.index import RunIndex
from otnn.settings.schema import Settings
from otnn.storage.cache import ArtifactCache
from otnn.tracking.models import select_loggable_runs
from otnn.tracking.runs import log_report, log_run, update_run_name
from otnn.tracking.store import TrackingStore
from otnn.tracking.studies import log_study
from otnn.tracking.versions import sync_version_links


def run_stage(project: Project, settings: Settings) -> None:
    """Print the results, log everything to MLflow, and register each target's best models."""
    run_index = RunIndex.load(project.build_directory / "runs")
    current_runs = _collect_current_runs(run_index)
    report_directory = project.build_directory / "report"
    import_build_outputs(project)
    print((report_directory / "results.txt").read_text(encoding="utf-8"), flush=True)

    with open_project_store(project, settings.registry) as store:
        _log_cache_entries(store, project.cache, current_runs)
        log_report(store, report_directory, project.commit)
        if "DVC_EXP_NAME" in os.environ:
            print("The runs are in MLflow. An experiment registers no model: `dvc exp apply` it, then `dvc repro`.")
            return
        restore_registry(project, store)  # A missing champion may be among the candidates, so it is reported below.
        _update_entry_names(store, current_runs)
        models = [RegisteredModel(store, store.prefix + target) for target in run_index.targets]
        for model, target in zip(models, run_index.targets, strict=True):
            print(_register_candidates(model, run_index, target))
        sync_histories(project, store, models)
        link_duplicate_weights(project, store)
        sync_version_links(store)

    has_private_report = (report_directory / "private" / "report.html").exists()
    report_path = "build/report/private/report.html" if has_private_report else "build/report/report.html"
    print(f"Report: {report_path}. Runs and models: `otnn ui`.")


def _collect_current_runs(run_index: RunIndex) -> dict[str, Run]:
    """Return the runs of `build/runs` by key. Unlike their cached copies, they have the current entry names.

    Entries with equal settings share a key. The first candidate for registration then takes precedence.
    """
    runs_by_key: dict[str, Run] = {}
    for entry in sorted(run_index.finished, key=lambda entry: not entry.family):
        run = run_index.get_run(entry)
        runs_by_key.setdefault(run.key, run)
    return runs_by_key


def _log_cache_entries(store: TrackingStore, cache: ArtifactCache, current_runs: Mapping[str, Run]) -> None:
    for directory in cache.list_intact_entries("studies"):
        log_study(store, directory)
    cached_runs = {run.key: run for run in map(Run, cache.list_intact_entries("runs"))}
    for run in {**cached_runs, **current_runs}.values():
        log_run(store, run)


def _update_entry_names(store: TrackingStore, current_runs: Mapping[str, Run]) -> None:
    """Show the current entry names in MLflow. A renamed entry keeps its run keys, so it is not logged again."""
    for run in current_runs.values():
        update_run_name(store, run)
    for target in {run.record.target for run in current_runs.values()}:
        model = RegisteredModel(store, store.prefix + target)
        for version in model.list_versions():
            if current_run := current_runs.get(get_run_key(version)):
                model.update_entry_name(version, current_run)


def _register_candidates(model: RegisteredModel, run_index: RunIndex, target: str) -> str:
    """Register the best run of each family, update the challenger, and return a summary."""
    runs = run_index.rank_candidates(target)
    if not runs:
        has_candidates = any(entry.family for entry in run_index.finished if entry.target == target)
        reason = "every candidate collapsed to one class" if has_candidates else "no run of registry.methods finished"
        return f"Nothing is registered for {target}: {reason}."
    if not (runs := select_loggable_runs(model.store, runs)):
        return f"Nothing is registered for {target}."
    runs = [run for run in runs if not model.was_deleted(run.key)]
    if not runs:
        return f"Nothing is registered for {target}: its versions were deleted. `otnn promote --run` restores one."
    try:
        versions = [model.register_run(run) for run in runs]
    except OtnnError as error:
        raise OtnnError(f"{error} It is not registered. Rebuild it with `dvc repro --force`.") from None
    model.update_challenger(versions[0])
    version_list = ", ".join(f"version {version.version} ({version.tags['method']})" for version in versions)
    challenger = model.get_by_alias(CHALLENGER)
    return f"Registered {model.name}: {version_list}. The {CHALLENGER} is version {challenger.version}."
