"""The Data and settings section: row counts, corpora and methods."""

from otnn.corpora.transfer_data import HELD_OUT, SPLIT_NAMES
from otnn.evaluation.experiment import Experiment, group_by_pair, remove_duplicates
from otnn.reporting.document import Cell, Section, Table
from otnn.reporting.phrases import format_data_note, format_hardware

_INTRODUCTION = (
    "No validation or test text is among a target's training rows or in its source: such rows are removed from the "
    "training data, and counted here."
)


def build_provenance_section(experiment: Experiment, *opening_paragraphs: str) -> Section:
    tables = [_build_row_count_table(experiment), _build_corpus_table(experiment), _build_method_table(experiment)]
    return Section("Data and settings", [*opening_paragraphs, _INTRODUCTION, *tables])


def _build_row_count_table(experiment: Experiment) -> Table:
    rows: list[list[Cell]] = []
    for pair, entries in group_by_pair(experiment.main_entries).items():
        for split_path in remove_duplicates(entry.split_path for entry in entries):
            split = experiment.splits[split_path]
            target_counts = [split.target.row_counts[split_name] for split_name in SPLIT_NAMES]
            source_counts = split.source.row_counts if split.source else {}
            removed_counts = [split.target.removed_count, source_counts.get(HELD_OUT, 0)]
            rows.append([pair, *target_counts, source_counts.get("train", 0), *removed_counts])
    columns = ["pair", "training", "validation", "test", "source", "removed from target", "removed from source"]
    return Table("data", "Rows", columns, rows)


def _build_corpus_table(experiment: Experiment) -> Table:
    rows: list[list[Cell]] = [[corpus.name, corpus.credit, corpus.license] for corpus in experiment.corpora.values()]
    data_note = format_data_note(experiment, experiment.entries)
    return Table("corpora", "Corpora", ["corpus", "credit", "licence"], rows, data_note)


def _build_method_table(experiment: Experiment) -> Table:
    rows: list[list[Cell]] = []
    for name in remove_duplicates(entry.name for entry in experiment.main_entries):
        entries = [entry for entry in experiment.main_entries if entry.name == name]
        step_counts = [run.step_count for entry in entries for run in entry.runs]
        step_range = " to ".join(f"{count:,}" for count in remove_duplicates([min(step_counts), max(step_counts)]))
        encoders = ", ".join(remove_duplicates(encoder for entry in entries for encoder in entry.encoder_revisions))
        cleaning = entries[0].settings.get("cleaning", "")
        rows.append([name, entries[0].method, encoders, cleaning, step_range, len(step_counts)])
    columns = ["entry", "method", "encoders", "cleaning", "steps", "runs"]
    remark = f"Steps are those on the target. Run on {format_hardware(experiment.entries)}."
    return Table("methods", "Methods", columns, rows, remark=remark)
