"""The inputs that define a study."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from otnn.corpora.folds import Fold
from otnn.runs.spec import RunSpec
from otnn.settings.schema import TuneSettings
from otnn.storage.hashing import hash_values
from otnn.storage.versions import TRIAL_VERSION
from otnn.tuning.space import SearchSpace

_KEY_LENGTH = 10


@dataclass(frozen=True, kw_only=True)
class StudyDefinition:
    title: str
    """The names of the corpora and of the entry. It is not part of the key."""
    create_spec: Callable[[Mapping[str, Any]], RunSpec]
    """Returns the specification of the run that trains with the given setting values."""
    space: SearchSpace
    settings: TuneSettings
    validation_labels: np.ndarray
    """The labels of the rows that score a trial: with `folds`, those of each fold's validation rows in turn."""
    folds: Sequence[Fold] = ()
    """Empty unless `settings.cross_validate` is set."""
    target_note: str

    @property
    def value_title(self) -> str:
        """The name of the value that the study maximizes."""
        return ("minus " if self.settings.objective == "loss" else "") + self.objective_title

    @property
    def objective_title(self) -> str:
        return f"{'out-of-fold' if self.folds else 'validation'} {self.settings.objective}"

    @cached_property
    def key(self) -> str:
        """A hash of everything that decides the trials' results. The trial count does not, so a study can grow."""
        ranges = {key: search_range.model_dump() for key, search_range in self.space.ranges.items()}
        search_settings = self.settings.model_dump(include={"seed", "objective", "cross_validate", "prune"})
        return hash_values(self.create_spec({}).key, ranges, search_settings, TRIAL_VERSION)[:_KEY_LENGTH]
