"""The classes of a corpus, and the matching of differently spelled labels."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, Self

from otnn.core.targets import BinaryTarget, SingleLabelTarget, get_target_type

BOOLEAN_LABELS = {"0": 0, "false": 0, "1": 1, "true": 1}
_INTEGRAL_FLOAT = re.compile(r"(-?\d+)(?:\.0+|,0)")
_MISSING_VALUES = {"na", "n/a", "#n/a", "<na>", "nan", "null"}


def clean_label(value: object) -> str:
    """Convert a cell to a label: collapse whitespace, write 1.0 as 1, and return "" for a missing value."""
    label = "" if value is None else " ".join(str(value).split())
    if match := _INTEGRAL_FLOAT.fullmatch(label):
        return match[1]
    if label.casefold() in BOOLEAN_LABELS:
        return label.casefold()
    return "" if label.casefold() in _MISSING_VALUES else label


def normalize_label(value: object) -> str:
    """Return a key that is equal for labels that differ only in case or whitespace."""
    return unicodedata.normalize("NFKC", clean_label(value)).casefold().replace(" ", "")


def map_spellings(labels: Iterable[str], preferred_labels: Iterable[str]) -> dict[str, str]:
    """Map each of `labels` to the last of `preferred_labels` that matches it, or else to itself."""
    spellings = {normalize_label(label): label for label in preferred_labels}
    return {label: spellings.get(normalize_label(label), label) for label in labels}


@dataclass(frozen=True)
class LabelSchema:
    """The classes of a corpus or a model. The field names are stored keys."""

    names: tuple[str, ...]
    """For a binary target, `names[1]` is the positive class."""
    harmful: tuple[str, ...] = ()
    """The classes whose texts should be flagged."""
    members: tuple[tuple[str, ...], ...] = ()
    """For each class, the labels in the original files that map to it. Optional."""

    @property
    def target_type(self) -> SingleLabelTarget:
        return get_target_type(len(self.names))

    @property
    def is_binary(self) -> bool:
        return isinstance(self.target_type, BinaryTarget)

    @property
    def positive_name(self) -> str | None:
        """The name of the positive class; None if the target type has none."""
        return self.names[1] if self.is_binary else None

    @property
    def has_harmful_positive_class(self) -> bool:
        return self.positive_name is not None and bool(self.harmful)

    def map_classes_to(self, target: "LabelSchema") -> list[int] | None:
        """Return the index in `target` of each class, or None if the two schemas are incompatible."""
        if self.harmful and target.has_harmful_positive_class:
            harmful_index = target.names.index(target.harmful[0])
            return [harmful_index if name in self.harmful else 1 - harmful_index for name in self.names]
        source_names = [name.casefold() for name in self.names]
        target_names = [name.casefold() for name in target.names]
        if set(source_names) != set(target_names):
            return None
        return [target_names.index(name) for name in source_names]

    def find_class_index(self, label: object) -> int | None:
        """Return the class of a label from a file, or None if it is unknown."""
        indices = {normalize_label(member): index for index, group in enumerate(self.members) for member in group}
        indices |= {normalize_label(name): index for index, name in enumerate(self.names)}
        return indices.get(normalize_label(label))

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        members = tuple(tuple(group) for group in stored.get("members", ()))
        return cls(tuple(stored["names"]), tuple(stored["harmful"]), members)
