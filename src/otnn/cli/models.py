"""`otnn models`."""

from collections.abc import Iterator

from otnn.cli.tables import format_excerpt, print_table
from otnn.core.formatting import format_count, format_estimate, format_percent
from otnn.core.metrics import Scores
from otnn.corpora.catalog import list_stored_corpora
from otnn.errors import OtnnError
from otnn.project.champion_store import open_history, sync_histories
from otnn.project.paths import Project
from otnn.project.tracking import open_project_store
from otnn.registry.history import PromotionHistory
from otnn.registry.registered_model import ModelVersion, RegisteredModel
from otnn.runs.directory import Run
from otnn.runs.scores import read_split_scores

_SCORE_HEADER = ("version", "rows", "F1 (95% interval)", "precision", "recall", "positives", "macro-F1", "constant")


def run_models() -> None:
    """Print each registered model's versions, their scores, and the promotion history."""
    project = Project.find_current()
    with open_project_store(project) as store:
        # A shared store also has other projects' models, whose champions must stay out of this project's archive.
        corpus_names = list_stored_corpora(project.data_directory)
        sync_histories(project, store, [RegisteredModel(store, store.prefix + name) for name in corpus_names])
        registered_models = RegisteredModel.list_models(store)
        if not registered_models:
            print("Nothing is registered yet. Run `dvc repro`.")
        for model in registered_models:
            history = open_history(project, model)
            versions = model.list_versions()
            _print_versions(model, versions)
            _print_scores(history, versions)
            _print_events(history)


def _print_versions(model: RegisteredModel, versions: list[ModelVersion]) -> None:
    target_notes = {version.tags["target_note"] for version in versions if "target_note" in version.tags}
    print(model.name, *(f"({note})" for note in sorted(target_notes)))
    aliases = model.get_aliases()
    rows = [
        [
            version.version,
            ", ".join(sorted(alias for alias, number in aliases.items() if number == int(version.version))),
            version.tags.get("method", ""),
            version.tags.get("source", ""),
        ]
        for version in versions
    ]
    print_table(["version", "aliases", "method", "source"], rows)
    print()


def _print_scores(history: PromotionHistory, versions: list[ModelVersion]) -> None:
    rows = []
    for version in versions:
        try:
            with history.archive.open_run(version) as run:
                rows += [[version.version, *row] for row in _format_run_scores(run)]
        except OtnnError:
            rows.append([version.version, "unavailable"])
    print_table(_SCORE_HEADER, rows)
    print("`constant` is the best macro-F1 that one answer for every row achieves.\n")


def _format_run_scores(run: Run) -> Iterator[list[str]]:
    titles = {"validation": "out-of-fold" if run.record.fold_count else "validation", "test": "test"}
    for split_name, title in titles.items():
        scores, class_scores, constant_scores = read_split_scores(run, split_name)
        macro_f1_cells = [format_percent(scores["macro_f1"]), format_percent(constant_scores["macro_f1"])]
        yield [title, *_format_score_cells(scores), *macro_f1_cells]
        for class_name, row in class_scores.items():
            yield [f"  {format_excerpt(class_name, 30)}", *_format_score_cells(row)]


def _format_score_cells(scores: Scores) -> list[str]:
    rates = [format_percent(scores[name]) for name in ("precision", "recall")]
    return [format_estimate(scores, "f1"), *rates, format_count(scores["positive_count"])]


def _print_events(history: PromotionHistory) -> None:
    """An event keeps the version number that it was recorded with. Another registry may number that model otherwise."""
    events = history.read_events()
    for event in events:
        version = history.find_version(event)
        if version is None:
            remark = " (not in this registry)"
        else:
            remark = "" if int(version.version) == event.version_number else f" (here version {version.version})"
        print(f"{event.format_time()}  {event.action} version {event.version_number}{remark}. {event.note}")
    if events:
        print()
