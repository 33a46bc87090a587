"""`otnn train`."""

from pathlib import Path

from otnn.cli.tables import print_class_scores, print_scores
from otnn.errors import OtnnError
from otnn.pipeline.single_run import load_group_data, plan_command_group, train_single_run
from otnn.project.paths import Project
from otnn.runs.directory import Run
from otnn.settings.params import parse_assignments
from otnn.storage.files import would_overwrite


def run_train(
    sources: list[str], target: str, method: str | None, assignments: list[str], seed: int | None, out: Path | None
) -> None:
    if out and would_overwrite(out, "run.json"):
        raise OtnnError(f"--out {out} exists and is not a run directory. Choose another path.")
    overrides = parse_assignments(assignments)
    if seed is not None:
        overrides["seeds"] = [seed]
    project = Project.find_current()
    group = plan_command_group(project, sources, target, method, overrides)
    data = load_group_data(project, group)
    run = train_single_run(project, group, data, out)

    from otnn.pipeline.splits import format_row_counts

    print(f"{run.title}: {format_row_counts(data.metadata)}")
    _print_results(run, out or run.directory)

    from otnn.project.tracking import open_project_store
    from otnn.tracking.models import find_logging_restriction, log_model
    from otnn.tracking.runs import log_run

    with open_project_store(project, group.settings.registry) as store:
        if restriction := find_logging_restriction(store, run):
            log_run(store, run)
            print(f"Logged in MLflow, without its model. {restriction}")
        else:
            print(f"Logged in MLflow: {log_model(store, run).model_uri}")


def _print_results(run: Run, displayed_path: Path) -> None:
    record, metrics = run.record, run.metrics
    title = record.validation_title
    print_scores({title: metrics.validation, "test": metrics.test, "constant on test": metrics.constant["test"]})
    for split_name, scores_by_class in metrics.class_scores.items():
        print_class_scores(title if split_name == "validation" else split_name, scores_by_class)
    for _, corpus in record.data.iterate_corpora():
        if corpus.note:
            print(f"{corpus.name}: {corpus.note}.")
    if record.is_collapsed and record.method != "constant":
        print("This model collapsed: it gives every validation row the same class.")
    encoders = f" of {' and '.join(record.encoder_revisions)}" if record.encoder_revisions else ""
    print(f"{metrics.step_count} steps{encoders} in {metrics.train_seconds:.1f} s. Run directory: {displayed_path}")
