"""Collection of an `Experiment` from the run, split and study directories of a build."""

from collections import Counter
from pathlib import Path, PurePath

from otnn.core.metrics import compute_class_f1, compute_constant_metrics, is_single_class
from otnn.evaluation.experiment import (
    EntryResult,
    Experiment,
    RunPredictions,
    RunResult,
    StudySummary,
    UnfinishedRuns,
    ValidationCurve,
    remove_duplicates,
)
from otnn.evaluation.predictions import read_predictions
from otnn.evaluation.scores import reported_scores
from otnn.inference.provenance import DataMetadata
from otnn.runs.directory import Run
from otnn.runs.index import RunIndex, RunIndexEntry
from otnn.storage.files import read_json
from otnn.storage.hashing import hash_values
from otnn.tuning.records import STUDY_FILE, StudyRecord


def collect_experiment(build_directory: Path) -> Experiment:
    """Read and score the finished runs of `build_directory`, without any optional analysis."""
    run_index = RunIndex.load(build_directory / "runs")
    seed_groups: dict[tuple[str, str, str], list[RunIndexEntry]] = {}
    for index_entry in run_index.finished:
        seed_groups.setdefault((index_entry.source, index_entry.target, index_entry.name), []).append(index_entry)
    entries = [_collect_entry(run_index, index_entries) for index_entries in seed_groups.values()]

    splits = {
        split_path: DataMetadata.model_validate(read_json(build_directory / "splits" / split_path / "rows.json"))
        for split_path in remove_duplicates(entry.split_path for entry in entries)
    }
    studies = {}
    for entry in entries:
        study_path = build_directory / "tune" / entry.path / STUDY_FILE
        if study_path.exists():
            studies[entry.path] = _summarize_study(StudyRecord.read(study_path))
    return Experiment(
        entries=entries,
        splits=splits,
        studies=studies,
        unfinished=_group_unfinished_runs(run_index),
        gains=[],
        hatecheck_accuracies={},
    )


def collect_validation_curves(build_directory: Path) -> list[ValidationCurve]:
    """Read the validation losses of each finished main run."""
    run_index = RunIndex.load(build_directory / "runs")
    curves = []
    for index_entry in run_index.finished:
        if index_entry.role != "main":
            continue
        history = run_index.get_run(index_entry).read_history()
        validation_rows = history.reindex(columns=["step", "validation_loss"]).dropna().to_numpy()
        points = [(int(step), loss) for step, loss in validation_rows]
        pair = f"{index_entry.source}-to-{index_entry.target}"
        curves.append(ValidationCurve(pair, index_entry.name, index_entry.seed, points))
    return curves


def _collect_entry(run_index: RunIndex, index_entries: list[RunIndexEntry]) -> EntryResult:
    runs = [run_index.get_run(index_entry) for index_entry in index_entries]
    run_predictions = [read_predictions(run, "test") for run in runs]
    first_entry, first_run = index_entries[0], runs[0]
    settings = {
        key: _strip_encoder_directory(value) if key.endswith(".encoder") else value
        for key, value in first_run.settings.items()
    }
    encoder_revisions = {
        _strip_encoder_directory(name): revision for name, revision in first_run.record.encoder_revisions.items()
    }
    class_names = list(first_run.record.labels.names)
    labels_by_split = {
        "validation": read_predictions(first_run, "validation").labels,
        "test": run_predictions[0].labels,
    }
    return EntryResult(
        source=first_entry.source,
        target=first_entry.target,
        name=first_entry.name,
        method=first_entry.method,
        role=first_entry.role,
        base_name=first_entry.base_name,
        varied_settings=first_entry.varied_settings,
        split_path=first_entry.split_path,
        test_rows_hash=hash_values(first_run.read_scored_rows("test")["id"].tolist()),
        class_names=class_names,
        constant_scores={
            split_name: compute_constant_metrics(labels, len(class_names))
            for split_name, labels in labels_by_split.items()
        },
        fold_count=first_run.record.fold_count,
        settings=settings,
        encoder_revisions=encoder_revisions,
        runs=list(map(_score_run, index_entries, runs, run_predictions, strict=True)),
        intervals={},
        run_predictions=run_predictions,
    )


def _score_run(index_entry: RunIndexEntry, run: Run, test_predictions: RunPredictions) -> RunResult:
    labels, predictions, probabilities = test_predictions
    predicts_one_class = run.record.is_collapsed or is_single_class(predictions)
    return RunResult(
        seed=index_entry.seed,
        key=run.key,
        test=reported_scores(labels, predictions, probabilities),
        validation=run.metrics.validation,
        class_f1=compute_class_f1(labels, predictions, probabilities.shape[1]).tolist(),
        is_collapsed=predicts_one_class and index_entry.method != "constant",
        step_count=run.metrics.step_count,
        train_seconds=run.metrics.train_seconds,
        epoch_seconds=run.metrics.epoch_seconds,
        hardware=run.record.hardware,
        commit=run.record.commit,
        mcnemar=None,
    )


def _strip_encoder_directory(encoder: str) -> str:
    """Return a Hugging Face name unchanged, and a local path's last component, so that no path is published."""
    path = PurePath(encoder)
    is_local_path = path.is_absolute() or encoder.startswith((".", "~")) or len(path.parts) > 2
    return path.name if is_local_path else encoder


def _summarize_study(study: StudyRecord) -> StudySummary:
    return StudySummary(
        objective=study.objective,
        best_trial_number=study.best_trial_number,
        win_rate=study.win_rate,
        selected_values=study.selected_values,
        trial_counts=dict(Counter(trial.state for trial in study.trials)),
    )


def _group_unfinished_runs(run_index: RunIndex) -> list[UnfinishedRuns]:
    groups: dict[tuple[str, str], list[RunIndexEntry]] = {}
    for index_entry in run_index.entries:
        if index_entry.status != "finished":
            groups.setdefault((index_entry.status, index_entry.reason), []).append(index_entry)
    return [
        UnfinishedRuns(
            status=status,
            reason=reason,
            run_count=len(index_entries),
            pairs=remove_duplicates(f"{entry.source}-to-{entry.target}" for entry in index_entries),
            entry_names=remove_duplicates(entry.name for entry in index_entries),
        )
        for (status, reason), index_entries in groups.items()
    ]
