"""The `tune` stage, and the study of one group, which `otnn tune` shares with it."""

import logging
import platform
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from otnn.corpora.folds import create_folds
from otnn.corpora.transfer_data import TransferData
from otnn.errors import OtnnError
from otnn.pipeline.execution import create_run_spec, open_executor
from otnn.pipeline.plan import RunGroup, list_runnable_groups, load_settings, plan_run_groups
from otnn.pipeline.splits import load_split
from otnn.progress import ProgressBar
from otnn.project.paths import Project
from otnn.runs.executor import Executor
from otnn.runs.spec import RunSpec
from otnn.settings.schema import Settings
from otnn.storage.files import write_atomically, write_json
from otnn.storage.hashing import hash_values
from otnn.tuning.records import STUDY_FILE, StudyRecord

_logger = logging.getLogger(__name__)


def run_stage(project: Project, settings: Settings) -> None:
    """Run the study of every tuned group, and copy its record to `build/tune`."""
    tuned_groups = {group.path: group for group in list_runnable_groups(project, settings) if group.is_tuned}
    with (
        write_atomically(project.build_directory / "tune") as output_directory,
        open_executor(project, settings) as executor,
    ):
        write_json(output_directory / "index.json", list(tuned_groups))
        for relative_path, group in tuned_groups.items():
            data = load_split(project, group.split_path)
            study_directory = run_group_study(project, group, data, executor)
            _logger.info(describe_selection(StudyRecord.read(study_directory / STUDY_FILE)))
            shutil.copytree(study_directory, output_directory / relative_path)


def run_group_study(project: Project, group: RunGroup, data: TransferData, executor: Executor) -> Path:
    """Run the remaining trials of the group's study, and return the cache directory of its record."""
    # Imported here, so that a pipeline without studies does not import Optuna.
    from otnn.tuning.definition import StudyDefinition
    from otnn.tuning.space import SearchSpace
    from otnn.tuning.storage import STORAGE_URL_VARIABLE, is_sqlite_url, resolve_storage_url
    from otnn.tuning.study import run_study

    settings = group.settings
    storage_url = resolve_storage_url(project.home / "optuna.db")
    if settings.compute.scheduler and is_sqlite_url(storage_url):
        raise OtnnError(
            f"A study with compute.scheduler={settings.compute.scheduler} needs a database server, not SQLite. "
            f"Set {STORAGE_URL_VARIABLE} to its URL."
        )
    data = data.drop_test_rows()

    def create_trial_spec(values: Mapping[str, Any]) -> RunSpec:
        return create_run_spec(project, group, data, settings.tune.seed, values)

    source_row_count = data.metadata.source.row_counts["train"] if data.metadata.source else 0
    space = SearchSpace.create(group.search_space, create_trial_spec({}).setting_values, source_row_count)
    data_name = str(group.pair) if group.reads_source else group.pair.target
    folds, validation_labels = [], data.get_rows("validation")["label"].to_numpy()
    if settings.tune.cross_validate:
        folds = create_folds(data if group.reads_source else data.without_source, group.resolve_settings().split.seed)
        if not folds:
            raise OtnnError(f"{group.pair.target} has too few labeled rows for tune.cross_validate. Set it to false.")
        positions = np.concatenate([fold.validation_positions for fold in folds])
        validation_labels = data.labeled_rows["label"].to_numpy()[positions]
    definition = StudyDefinition(
        title=f"{data_name}-{group.name}",
        create_spec=create_trial_spec,
        space=space,
        settings=settings.tune,
        validation_labels=validation_labels,
        folds=folds,
        target_note=data.target.note,
    )
    note_suffix = f" ({data.target.note})" if data.target.note else ""
    _logger.info("Tuning %s for %s on %s%s", ", ".join(space.ranges), group.name, data_name, note_suffix)
    return run_study(
        definition,
        storage_url=storage_url,
        executor=executor,
        cache=project.cache,
        create_lock=project.create_lock,
        client_id=_compute_client_id(project),
        progress=ProgressBar(),
    )


def _compute_client_id(project: Project) -> str:
    """Identify the directory that holds the project's locks. The inode separates containers with equal host names."""
    return hash_values(platform.node(), str(project.home), project.home.stat().st_ino)


def describe_selection(study: StudyRecord) -> str:
    """Return one sentence that says which settings the study selected."""
    best_number = study.best_trial_number
    if best_number is None:
        return "No trial finished, so the defaults stay."
    if study.selected_values:
        options = " ".join(f"--set {key}={value}" for key, value in study.selected_values.items())
        return f"Trial {best_number} replaces the defaults: {options}"
    if study.win_rate is None:
        return "The defaults stay, as no trial beat them."
    return f"The defaults stay: trial {best_number} beat them in only {study.win_rate:.0%} of resamples."


def describe_pipeline_use(project: Project, group: RunGroup) -> str:
    """Return whether `dvc repro` trains with the study of a command's `group`, and otherwise the reason."""
    settings = load_settings(project)
    candidates = [
        candidate
        for candidate in plan_run_groups(project, settings)
        if (candidate.name, candidate.pair.target) == (group.name, group.pair.target)
        and (candidate.pair == group.pair or not group.reads_source)
    ]
    if not candidates:
        reason = f"params.yaml does not list {group.name} in methods together with these corpora in pairs"
    elif not settings.tune.trials:
        reason = "tune.trials is 0 in params.yaml"
    elif _list_study_inputs(candidates[0]) != _list_study_inputs(group):
        reason = "the --set options differ from params.yaml"
    elif not candidates[0].is_tuned:
        reason = f"tune.methods in params.yaml does not list {group.name}"
    else:
        return f"`dvc repro` trains with this study's result, after at least {settings.tune.trials} trials."
    return f"`dvc repro` ignores this study, because {reason}."


def _list_study_inputs(group: RunGroup) -> list[object]:
    tune_values = group.settings.tune.model_dump(exclude={"trials", "methods", "space"})
    return [group.resolve_settings(), group.search_space, tune_values]
