"""`otnn promote` and `otnn rollback`."""

import textwrap
from pathlib import Path

from otnn.corpora.corpus import Corpus
from otnn.corpora.label_sides import LabelSides
from otnn.errors import OtnnError
from otnn.project.champion_store import open_history, restore_registry
from otnn.project.corpus_cache import get_parsed_corpus_directory
from otnn.project.data_store import sync_data_directory
from otnn.project.paths import Project
from otnn.project.tracking import open_project_store
from otnn.project.weight_links import link_duplicate_weights
from otnn.registry.events import find_rollback
from otnn.registry.gate import GateResult
from otnn.registry.gate_rows import LabeledFileRows
from otnn.registry.history import PromotionHistory
from otnn.registry.promotion import GateOptions, evaluate_candidate
from otnn.registry.registered_model import CHALLENGER, CHAMPION, ModelVersion, RegisteredModel, get_run_key
from otnn.runs.directory import Run
from otnn.tabular.labeled import read_labeled_rows
from otnn.tabular.options import ReadOptions
from otnn.tracking.store import TrackingStore

_MAX_NOTE_LENGTH = 4000
"""An event must fit in an MLflow tag."""
_UNKNOWN_HISTORY_NOTICE = (
    "The champion alias was last set in MLflow, which keeps no history of aliases, so otnn cannot know whether another "
    "version had it since the previous event in `otnn models`. To choose a version, use `otnn promote --version V`."
)


def run_promote(
    name: str,
    version: int | None,
    run_directory: Path | None,
    file: Path | None,
    sheet: str | None,
    encoding: str | None,
    text_column: str | None,
    label_column: str | None,
    positive: list[str],
    negative: list[str],
    ignore: list[str],
    min_precision: float | None,
    min_recall: float | None,
    force: bool,
) -> None:
    """Make a candidate the champion if it passes the gate or `force` is true. It is the challenger by default."""
    project = Project.find_current()
    floors = _collect_floors(min_precision, min_recall)
    sides = LabelSides(tuple(positive), tuple(negative), tuple(ignore))
    options = GateOptions(_read_file(file, text_column, label_column, ReadOptions(sheet, encoding), sides), floors)
    with open_project_store(project) as store:
        restore_errors = restore_registry(project, store)
        model, candidate = _select_candidate(store, name, version, run_directory)
        history = open_history(project, model)
        result = GateResult()
        if restore_error := restore_errors.get(model.name):
            result.failures.append(str(restore_error))
        else:
            history.sync_events()
        champion = model.find_by_alias(CHAMPION)
        title = f"{model.name} version {candidate.version}"
        if champion and champion.version == candidate.version and not restore_error:
            print(f"{title} is already the {CHAMPION}.")
            return

        if rollback := find_rollback(history.read_events(), get_run_key(candidate)):
            result.failures.append(f"It was rolled back on {rollback.format_time()}.")
        if force or not result.failures:
            result += _run_gate(project, history, candidate, champion, options)
            print("\n".join(result.findings), flush=True)
        if result.failures and not force:
            raise OtnnError(f"{title} is not promoted. {' '.join(result.failures)} --force overrides this.")
        override_sentences = ["Forced.", *result.failures] if force else []
        note = textwrap.shorten(" ".join([*override_sentences, *result.findings]), _MAX_NOTE_LENGTH)
        history.set_champion(candidate, "promote", note)
        link_duplicate_weights(project, store)
        print(f"{title} is now the {CHAMPION}.", *override_sentences)
        print("To keep and share it, run `git commit` and `dvc push`.")


def _collect_floors(min_precision: float | None, min_recall: float | None) -> dict[str, float]:
    values = {"precision": min_precision, "recall": min_recall}
    floors = {score_name: floor for score_name, floor in values.items() if floor is not None}
    for score_name, floor in floors.items():
        if not 0 < floor <= 1:
            raise OtnnError(f"--min-{score_name} must be > 0 and <= 1; got {floor:g}.")
    return floors


def _read_file(
    file: Path | None, text_column: str | None, label_column: str | None, options: ReadOptions, sides: LabelSides
) -> LabeledFileRows | None:
    if file is None:
        if text_column or label_column or options != ReadOptions() or sides != LabelSides():
            raise OtnnError("The options for sheets, encodings, columns and labels need --on FILE.")
        return None
    rows = read_labeled_rows(file, text_column=text_column, label_column=label_column, options=options)
    if score_column := rows.attrs["score_column"]:
        raise OtnnError(
            f"{file} has otnn's column '{score_column}'. Rows that were selected by a model's score would bias the "
            "gate. If they are a random sample, delete that column."
        )
    print(f"Read {rows.attrs['description']}.")
    if blank_count := rows.attrs["blank"]:
        print(f"Left out {blank_count:,} rows without a text or a label.")
    return LabeledFileRows(file.name, rows, sides)


def _select_candidate(
    store: TrackingStore, name: str, version: int | None, run_directory: Path | None
) -> tuple[RegisteredModel, ModelVersion]:
    if run_directory is None:
        model = RegisteredModel.get_by_name(store, name)
        return model, model.get_by_alias(CHALLENGER) if version is None else model.get_version(version)

    run = Run(run_directory)
    if not (run_directory / "run.json").is_file() or run.model_directory is None:
        raise OtnnError(f"--run {run_directory} is not a run directory with a model. `otnn train` creates one.")
    model = RegisteredModel(store, store.prefix + run.record.target)
    if name not in (model.name, run.record.target):
        raise OtnnError(f"The run in {run_directory} has the target '{run.record.target}', not '{name}'.")
    candidate = model.register_run(run)
    model.require_same_decision(candidate, run)
    print(f"{run.title} is registered as {model.name} version {candidate.version}.")
    return model, candidate


def _run_gate(
    project: Project,
    history: PromotionHistory,
    candidate: ModelVersion,
    champion: ModelVersion | None,
    options: GateOptions,
) -> GateResult:
    def load_corpus(name: str) -> Corpus:
        return Corpus.load(get_parsed_corpus_directory(project, name))

    sync_data_directory(project)
    return evaluate_candidate(history.archive, candidate, champion, load_corpus, options, project.state_directory)


def run_rollback(name: str) -> None:
    """Restore the previous champion."""
    project = Project.find_current()
    with open_project_store(project) as store:
        restore_registry(project, store)
        model = RegisteredModel.get_by_name(store, name)
        history = open_history(project, model)
        events = history.sync_events()
        if events and events[-1].action == "alias":
            print(_UNKNOWN_HISTORY_NOTICE, flush=True)
        version = history.get_previous_champion()
        history.set_champion(version, "rollback", note="The previous champion was restored.")
        print(f"{model.name} version {version.version} is the {CHAMPION} again.")
        print("To share this, run `git commit`.")
