"""`otnn predict`: stream a table's rows to the output, each with a prediction and a score."""

import logging
import sys
from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from otnn.encoder.vocabulary_check import warn_of_other_language
from otnn.errors import OtnnError
from otnn.inference.model import Model
from otnn.loading import load
from otnn.progress import ProgressBar
from otnn.tabular.options import ReadOptions
from otnn.tabular.reader import Table, open_table
from otnn.tabular.writer import OUTPUT_SUFFIXES, RowWriter, append_unique_columns, create_row_writer, open_output_file

logger = logging.getLogger(__name__)

_CHUNK_ROW_COUNT = 4096
_SCORE_DECIMALS = 6


@dataclass
class _RowCounts:
    total: int = 0
    empty: int = 0
    truncated: int = 0
    by_class: Counter[int] = field(default_factory=Counter)


def run_predict(
    model: str,
    file: str,
    out: Path | None,
    sheet: str | None,
    encoding: str | None,
    text_column: str | None,
    precision: float | None,
    recall: float | None,
    int8: bool,
) -> None:
    if out:
        _validate_output_path(out, Path(file))
    output = open_output_file(out) if out else nullcontext(sys.stdout)
    with open_table(file, text_column, ReadOptions(sheet, encoding)) as table, output as stream:
        loaded_model = load(model, int8=int8)
        if precision is not None or recall is not None:
            loaded_model = loaded_model.meeting(precision=precision, recall=recall)
        category_columns = [f"score_{name}" for name in loaded_model.category_names]
        columns = append_unique_columns(table.columns, ["prediction", "score", "truncated", *category_columns])
        write_row = create_row_writer(stream, columns, out.suffix if out else ".csv")
        counts = _write_predictions(loaded_model, table, write_row)
    logger.info("Read %s.", table.description)
    logger.info(_format_summary(loaded_model, counts))


def _validate_output_path(output_path: Path, input_path: Path) -> None:
    if output_path.suffix.lower() not in OUTPUT_SUFFIXES:
        raise OtnnError(f"--out must end in .csv, .tsv or .jsonl; got {output_path.name}.")
    if output_path.exists() and input_path.exists() and output_path.samefile(input_path):
        raise OtnnError(f"--out {output_path} is the input file, which is never overwritten. Choose another path.")


def _write_predictions(model: Model, table: Table, write_row: RowWriter) -> _RowCounts:
    counts = _RowCounts()
    progress = ProgressBar()
    for rows in table.iterate_chunks(_CHUNK_ROW_COUNT):
        texts = table.extract_texts(rows)
        if not counts.total and (encoder := getattr(model.scorer, "encoder", None)):
            warn_of_other_language(encoder.tokenizer, texts, "these texts")
        prediction, category_scores = model.classify_with_categories(texts)
        class_indices = prediction.classes.tolist()
        added_columns = [
            [model.labels.names[class_index] for class_index in class_indices],
            prediction.scores.round(_SCORE_DECIMALS).tolist(),
            prediction.truncated.astype(int).tolist(),
            *(scores.round(_SCORE_DECIMALS).tolist() for scores in category_scores.values()),
        ]
        for row, *added_cells in zip(rows, *added_columns, strict=True):
            write_row([*row, *added_cells])
        counts.total += len(rows)
        counts.empty += sum(not text.strip() for text in texts)
        counts.truncated += int(prediction.truncated.sum())
        counts.by_class.update(class_indices)
        progress("Scoring rows", counts.total, None)
    return counts


def _format_summary(model: Model, counts: _RowCounts) -> str:
    """Compare the class and truncation rates with those in the model card, so that drift is visible."""
    card_rates = model.card.prediction_rates if model.card else None
    target_type = model.labels.target_type
    parts = []
    for class_index in target_type.reported_classes:
        label = model.labels.names[class_index]
        card_rate = card_rates.by_label[label] if card_rates else None
        parts.append(_format_rate(label, counts.by_class[class_index], counts.total, card_rate))
    card_rate = card_rates.truncated if card_rates else None
    parts.append(_format_rate("truncated", counts.truncated, counts.total, card_rate))
    if counts.empty:
        parts.append(f"empty {counts.empty:,}")

    threshold = model.decision.threshold
    threshold_clause = "" if threshold is None else f" at threshold {threshold:.3f}"
    prefix = "flagged as " if target_type.has_threshold else ""
    return f"Scored {counts.total:,} rows{threshold_clause}: {prefix}{', '.join(parts)}."


def _format_rate(name: str, count: int, total: int, card_rate: float | None) -> str:
    comparison = "" if card_rate is None else f"; model card {card_rate:.1%}"
    return f"{name} {count:,} ({count / max(total, 1):.1%}{comparison})"
