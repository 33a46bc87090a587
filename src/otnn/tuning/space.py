"""The search space of a study."""

import random
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import optuna

from otnn.settings.schema import SearchRange


@dataclass(frozen=True)
class SearchSpace:
    ranges: dict[str, SearchRange]
    """By dotted setting key."""
    defaults: dict[str, Any]
    """The values of trial 0."""

    @classmethod
    def create(
        cls, ranges: Mapping[str, SearchRange], setting_values: Mapping[str, Any], source_row_count: int
    ) -> Self:
        """Add each default in `setting_values` to its choices, and clip `ot.k` to `source_row_count`."""
        adjusted_ranges, defaults = {}, {}
        for key, search_range in ranges.items():
            maximum = source_row_count if key == "ot.k" else None
            defaults[key] = _clip_value(setting_values[key], maximum)
            adjusted_ranges[key] = _adjust_range(search_range, defaults[key], maximum)
        return cls(adjusted_ranges, defaults)

    def enumerate_grid(self, seed: int) -> list[dict[str, Any]] | None:
        """Return every combination of choices, the defaults first and the rest shuffled; None if a range is numeric."""
        choice_lists = [search_range.choices for search_range in self.ranges.values()]
        if not all(choice_lists):
            return None
        combinations = [dict(zip(self.ranges, choices, strict=True)) for choices in product(*choice_lists)]
        alternatives = [values for values in combinations if values != self.defaults]
        random.Random(seed).shuffle(alternatives)
        return [self.defaults, *alternatives]

    def suggest_values(self, trial: optuna.Trial) -> dict[str, Any]:
        """Return the trial's values, and sample those that it does not have yet."""
        for key, search_range in self.ranges.items():
            _suggest_value(trial, key, search_range, self.defaults[key])
        return trial.params


def _suggest_value(trial: optuna.Trial, key: str, search_range: SearchRange, default: Any) -> None:
    low, high = search_range.low, search_range.high
    if low is None or high is None:
        trial.suggest_categorical(key, search_range.choices)
        return
    if trial.number == 0:
        if not isinstance(default, int | float) or (search_range.log and default <= 0):
            return  # No range can contain the default, so trial 0 leaves the setting unchanged.
        low, high = min(low, default), max(high, default)
    has_integer_bounds = float(low).is_integer() and float(high).is_integer()
    if has_integer_bounds and not isinstance(default, float):
        trial.suggest_int(key, int(low), int(high), log=search_range.log)
    else:
        trial.suggest_float(key, low, high, log=search_range.log)


def _adjust_range(search_range: SearchRange, default: Any, maximum: int | None) -> SearchRange:
    if search_range.choices:
        choices = [_clip_value(choice, maximum) for choice in (*search_range.choices, default)]
        return search_range.model_copy(update={"choices": tuple(dict.fromkeys(choices))})
    bounds = {"low": _clip_value(search_range.low, maximum), "high": _clip_value(search_range.high, maximum)}
    return search_range.model_copy(update=bounds)


def _clip_value(value: Any, maximum: int | None) -> Any:
    return min(value, maximum) if maximum else value
