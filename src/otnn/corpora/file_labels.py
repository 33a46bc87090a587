"""Mapping of a labeled file's rows to the existing classes of a model or a corpus."""

import logging
from collections import Counter

import pandas as pd

from otnn.core.labels import LabelSchema, normalize_label
from otnn.corpora.label_sides import (
    NO_SIDES,
    LabelSides,
    add_boolean_sides,
    are_boolean_labels,
    count_labels,
    format_label_counts,
    is_conventional_label_column,
    select_declared_negatives,
)
from otnn.corpora.votes import VoteCounts, merge_votes
from otnn.errors import OtnnError

logger = logging.getLogger(__name__)


def encode_file_labels(
    rows: pd.DataFrame, schema: LabelSchema, requested: LabelSides = NO_SIDES
) -> tuple[pd.DataFrame, VoteCounts]:
    """Apply the label rules of `otnn data add` to rows that are scored against `schema`.

    Args:
        rows: The result of `read_labeled_rows`.
        schema: The classes.
        requested: The sides that the user names, for labels that `schema` lacks.

    Returns:
        One row for each text, with `label` as an index into `schema.names` and with `key`; and the counts.

    Raises:
        OtnnError: A label has no class, or `requested` contradicts `schema`.
    """
    label_counts = count_labels(rows["label"])
    sides = _resolve_sides(rows, label_counts, schema, requested)

    def find_class_index(label: str) -> int | None:
        if not sides.positive and not sides.negative:
            return schema.find_class_index(label)
        return {"negative": 0, "positive": 1}.get(sides.get_side(label) or "")

    class_indices = {label: find_class_index(label) for label in label_counts if sides.get_side(label) != "ignored"}
    unknown_counts = Counter({label: label_counts[label] for label, index in class_indices.items() if index is None})
    if unknown_counts:
        options = "--positive, --negative or --ignore" if schema.has_harmful_positive_class else "--ignore"
        raise OtnnError(
            f"The classes are {', '.join(schema.names)}, but the file also has {format_label_counts(unknown_counts)}. "
            f"Correct each in the file, or name it with {options}."
        )
    if score_column := rows.attrs.get("score_column"):
        logger.warning(
            "The column %r has otnn's scores. If the rows were chosen by them, the results do not predict production.",
            score_column,
        )
    merged_rows, counts = merge_votes(rows, sides, class_indices.__getitem__)
    return merged_rows.assign(label=merged_rows["label"].map(class_indices).astype("int64")), counts


def _resolve_sides(
    rows: pd.DataFrame, label_counts: Counter[str], schema: LabelSchema, requested: LabelSides
) -> LabelSides:
    if not schema.has_harmful_positive_class:
        if requested.positive or requested.negative:
            raise OtnnError(f"--positive and --negative do not apply to the classes {', '.join(schema.names)}.")
        return requested

    # `otnn predict` writes the class names, which join the labels of a class with "+".
    stored = LabelSides.from_schema(schema).extend(LabelSides(schema.names[1:], schema.names[:1]))
    used_labels = [label for label in label_counts if requested.get_side(label) != "ignored"]
    if are_boolean_labels(used_labels):
        # What 1 means depends on the column, so the stored meaning applies only to a column named like `label`.
        label_column = rows.attrs.get("label_column", "label")
        has_stored_meaning = any(
            are_boolean_labels([label]) or normalize_label(label).isdigit()
            for label in (*stored.positive, *stored.negative)
        )
        if requested.positive or not has_stored_meaning or not is_conventional_label_column(label_column):
            return add_boolean_sides(requested, used_labels, label_column)

    sides = stored.extend(LabelSides(requested.positive, requested.negative))
    declared_labels = select_declared_negatives(rows.attrs.get("negative_labels", ()), sides)
    positive, negative = (
        tuple(label for label in labels if requested.get_side(label) != "ignored")
        for labels in (sides.positive, (*sides.negative, *declared_labels))
    )
    return LabelSides(positive, negative, requested.ignored)
