"""Which labels are harmful, harmless or ignored. `otnn data add` and `otnn evaluate` share these rules."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from otnn.core.labels import BOOLEAN_LABELS, LabelSchema, clean_label, map_spellings, normalize_label
from otnn.errors import OtnnError
from otnn.tabular.annotation_tools import NEGATION_PREFIX
from otnn.tabular.columns import format_values, normalize_column_name
from otnn.tabular.labeled import LabelCell, split_label_cell

_OPTIONS_BY_SIDE = {"positive": "--positive", "negative": "--negative", "ignored": "--ignore"}
_MAX_REPORTED_LABEL_COUNT = 12
# In these columns 1 is the positive class by convention.
_CONVENTIONAL_COLUMN_NAMES = frozenset({"label", "labels", "target", "y"})
_HARMFUL_COLUMN_NAME = re.compile(
    r"(is|has|contains|label)?"
    r"(abus(e|ive)|(cyber)?bullying|flagged|harassment|harmful|hate(ful|speech)?|insult(ing)?|obscene|offensive"
    r"|profan(e|ity)|racis[mt]|rude|sexis[mt]|spam|threat(ening)?|toxic(ity)?|violation)"
    r"(label|flag)?\??"
)


@dataclass(frozen=True)
class LabelSides:
    """The side of each label. If no label is positive, each one that is not ignored is a class of its own."""

    positive: tuple[str, ...] = ()
    negative: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()

    @classmethod
    def from_schema(cls, schema: LabelSchema) -> Self:
        """Return the sides of a binary schema that has a harmful class, and no sides for any other."""
        if not schema.has_harmful_positive_class:
            return cls()
        negative, positive = schema.members or [(name,) for name in schema.names]
        return cls(positive, negative)

    @cached_property
    def _sides_by_key(self) -> dict[str, str]:
        return {normalize_label(label): side for side in _OPTIONS_BY_SIDE for label in getattr(self, side)}

    def get_side(self, label: str) -> str | None:
        """Return "positive", "negative" or "ignored"; None if `label` has no side."""
        return self._sides_by_key.get(normalize_label(label))

    def extend(self, other: "LabelSides") -> "LabelSides":
        """Return the union. Only a label that `self` ignores may take another side in `other`.

        Raises:
            OtnnError: A label would have two sides.
        """
        kept_ignored = [label for label in self.ignored if other.get_side(label) is None]
        assignments = [(label, "positive") for label in self.positive]
        assignments += [(label, "negative") for label in self.negative] + [(label, "ignored") for label in kept_ignored]
        assignments += [(clean_label(label), side) for side in _OPTIONS_BY_SIDE for label in getattr(other, side)]

        assignments_by_key: dict[str, tuple[str, str]] = {}
        for label, side in assignments:
            _, first_side = assignments_by_key.setdefault(normalize_label(label), (label, side))
            if first_side == side:
                continue
            if self.get_side(label) == first_side != "ignored":
                raise OtnnError(
                    f"The label {label!r} is stored as {first_side}, so it cannot become {side}. "
                    "To change a label's side, create the corpus again with --replace."
                )
            raise OtnnError(f"Both {_OPTIONS_BY_SIDE[first_side]} and {_OPTIONS_BY_SIDE[side]} name {label!r}.")
        sorted_assignments = [assignment for _, assignment in sorted(assignments_by_key.items())]
        return LabelSides(
            *(tuple(label for label, side in sorted_assignments if side == name) for name in _OPTIONS_BY_SIDE)
        )

    def respell(self, labels: Collection[str]) -> "LabelSides":
        """Return the same sides, with the spelling that each label has in `labels`."""
        groups = (self.positive, self.negative, self.ignored)
        return LabelSides(*(tuple(map_spellings(group, labels).values()) for group in groups))

    def resolve_cell(self, cell: LabelCell) -> str:
        """Return the one label of `cell`, or "" if the row is ignored.

        Of several labels, a positive one takes precedence, then an ignored one, then a negative one.

        Raises:
            OtnnError: `cell` has several labels that are classes of their own.
        """
        labels = sorted(split_label_cell(cell), key=normalize_label)
        sides = [self.get_side(label) for label in labels]
        if "positive" in sides:
            return labels[sides.index("positive")]
        if "ignored" in sides:
            return ""
        if len(labels) > 1 and not self.positive:
            raise OtnnError(
                f"A row has several labels ({format_values(labels)}), but can be in one class only. "
                "Form two classes with --positive and --negative, or drop such rows with --ignore."
            )
        return labels[0]


NO_SIDES = LabelSides()


def count_labels(cells: Iterable[LabelCell]) -> Counter[str]:
    label_counts: Counter[str] = Counter()
    for cell, row_count in Counter(cells).items():
        label_counts.update(dict.fromkeys(split_label_cell(cell), row_count))
    return label_counts


def are_boolean_labels(labels: Iterable[object]) -> bool:
    return all(normalize_label(label) in BOOLEAN_LABELS for label in labels)


def is_conventional_label_column(label_column: str) -> bool:
    return normalize_column_name(label_column) in _CONVENTIONAL_COLUMN_NAMES


def add_boolean_sides(requested: LabelSides, labels: Collection[str], label_column: str) -> LabelSides:
    """Give each of `labels` a side, if all are 0/1 or true/false; otherwise return `requested`.

    Raises:
        OtnnError: Neither `requested.positive` nor the name `label_column` says which value is harmful.
    """
    used_labels = sorted(label for label in labels if requested.get_side(label) != "ignored")
    if not used_labels or not are_boolean_labels([*used_labels, *requested.positive]):
        return requested
    harmful_values = {BOOLEAN_LABELS[normalize_label(label)] for label in requested.positive}
    if not harmful_values:
        names_harm = _HARMFUL_COLUMN_NAME.fullmatch(normalize_column_name(label_column))
        if not (names_harm or is_conventional_label_column(label_column)):
            raise OtnnError(
                f"The name of the column {label_column!r} does not say which of {format_values(used_labels)} is "
                "harmful. Specify it with --positive VALUE."
            )
        harmful_values = {1}
    unassigned_labels = [label for label in used_labels if requested.get_side(label) is None]
    positive = tuple(label for label in unassigned_labels if BOOLEAN_LABELS[normalize_label(label)] in harmful_values)
    return requested.extend(LabelSides(positive, tuple(set(unassigned_labels) - set(positive))))


def complete_sides(
    sides: LabelSides, label_counts: Counter[str], label_column: str, declared_negatives: Iterable[str] = ()
) -> LabelSides:
    """Return `sides` with a side for every label in `label_counts`, unless no label is positive.

    Args:
        sides: The stored sides, extended by those that the user names.
        label_counts: The number of rows with each label.
        label_column: The column's name, for error messages.
        declared_negatives: The labels that the file itself defines as harmless.

    Raises:
        OtnnError: A label has no side, and is not the only candidate for the negative class.
    """
    if not sides.positive:
        if sides.negative:
            raise OtnnError("--negative needs --positive, which names the harmful labels.")
        return sides
    has_named_negatives = bool(sides.negative)
    declared_labels = [label for label in declared_negatives if label in label_counts]
    sides = sides.extend(LabelSides(negative=select_declared_negatives(declared_labels, sides)))
    unassigned_counts = Counter({label: count for label, count in label_counts.items() if not sides.get_side(label)})
    if len(unassigned_counts) == 1 and not has_named_negatives and unassigned_counts.keys().isdisjoint(declared_labels):
        return sides.extend(LabelSides(negative=tuple(unassigned_counts)))
    if unassigned_counts:
        known_sides = f"positive: {format_values(sides.positive)}"
        if sides.negative:
            known_sides += f"; negative: {format_values(sides.negative)}"
        raise OtnnError(
            f"The column {label_column!r} has labels without a side: {format_label_counts(unassigned_counts)}. "
            f"Name each with --positive, --negative or --ignore, or correct it in the file. So far {known_sides}."
        )
    return sides


def select_declared_negatives(labels: Iterable[str], sides: LabelSides) -> tuple[str, ...]:
    """Return the `labels` without a side, except for "not X" where X is not positive: "not FINE" is not harmless."""
    return tuple(
        label
        for label in sorted(labels)
        if not sides.get_side(label)
        and (not label.startswith(NEGATION_PREFIX) or sides.get_side(label.removeprefix(NEGATION_PREFIX)) == "positive")
    )


def format_label_counts(label_counts: Counter[str]) -> str:
    """List the most frequent labels, each with its number of rows."""
    descriptions = [
        f"{format_values([label])} ({count:,})" for label, count in label_counts.most_common(_MAX_REPORTED_LABEL_COUNT)
    ]
    omitted_count = len(label_counts) - len(descriptions)
    return ", ".join(descriptions) + (f" and {omitted_count:,} more" if omitted_count else "")
