"""Construction and validation of a user corpus's classes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from otnn.core.labels import LabelSchema, normalize_label
from otnn.core.targets import get_target_type
from otnn.corpora.label_sides import LabelSides
from otnn.errors import OtnnError
from otnn.tabular.columns import format_values

MIN_CLASS_ROW_COUNT = 10
_MAX_REPORTED_CLASS_COUNT = 5


def build_label_schema(distinct_labels: Iterable[str], positive_labels: Sequence[Any]) -> LabelSchema:
    """Group the labels into `positive_labels` and the rest, or else make each label a class.

    Raises:
        OtnnError: Fewer than two classes result, or the positive class of a binary target is unknown.
    """
    labels = sorted(distinct_labels, key=normalize_label)
    formatted_labels = format_values(labels)
    if len(labels) < 2:
        raise OtnnError(f"Training needs two or more classes, but the only label is {formatted_labels or 'blank'}.")
    reject_absent_positives(positive_labels, labels)
    positive_keys = {normalize_label(label) for label in positive_labels}
    if len(positive_keys) == len(labels):
        raise OtnnError(
            f"Every label ({formatted_labels}) is positive, which leaves one class. Name only harmful ones."
        )

    if not positive_keys:
        schema = LabelSchema(tuple(labels), (), tuple((label,) for label in labels))
        if schema.target_type.has_threshold:
            raise OtnnError(f"Which of {formatted_labels} is the harmful class? Specify it with --positive VALUE.")
        return schema
    negative_members = tuple(label for label in labels if normalize_label(label) not in positive_keys)
    positive_members = tuple(label for label in labels if normalize_label(label) in positive_keys)
    names = ("+".join(negative_members), "+".join(positive_members))
    return LabelSchema(names, names[1:], (negative_members, positive_members))


def build_schema_from_sides(distinct_labels: Sequence[str], sides: LabelSides) -> LabelSchema:
    """Name the classes after the labels that occur. The members include labels that lost every vote."""
    if not sides.positive:
        return build_label_schema(distinct_labels, ())
    present_positives = [label for label in distinct_labels if sides.get_side(label) == "positive"]
    schema = build_label_schema(distinct_labels, present_positives or sides.positive)
    return replace(schema, members=(sides.negative, sides.positive))


def reject_absent_positives(positive_labels: Iterable[Any], labels: Sequence[str]) -> None:
    label_keys = {normalize_label(label) for label in labels}
    if absent_labels := [label for label in positive_labels if normalize_label(label) not in label_keys]:
        raise OtnnError(
            f"--positive {format_values(absent_labels)} is not among the labels. Choose from: {format_values(labels)}."
        )


def reject_small_classes(class_names: Sequence[str], class_counts: Counter[int], label_column: str) -> None:
    """Among three or more classes, a small one is more often a misspelling or a stray cell than a class."""
    if get_target_type(len(class_names)).has_threshold:
        return
    descriptions = [
        f"{name[:40]!r} has {class_counts[index]}"
        for index, name in enumerate(class_names)
        if class_counts[index] < MIN_CLASS_ROW_COUNT
    ]
    if not descriptions:
        return
    sizes = ", ".join(descriptions[:_MAX_REPORTED_CLASS_COUNT])
    if len(descriptions) > _MAX_REPORTED_CLASS_COUNT:
        sizes += f" and {len(descriptions) - _MAX_REPORTED_CLASS_COUNT:,} more have too few"
    raise OtnnError(
        f"Each of three or more classes needs at least {MIN_CLASS_ROW_COUNT} rows, "
        f"but in the column '{label_column}' {sizes}. "
        "Label more rows, correct misspelled labels, merge classes with --positive, or use --ignore."
    )
