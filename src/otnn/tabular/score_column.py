"""Recognition of the `score` column that `otnn predict` writes."""

import re
from collections.abc import Iterable, Sequence

_SCORE_NAME = re.compile(r"score(_\d+)?")
_SCORE_DECIMALS = 6
_MAX_MANUAL_DECIMALS = 4


def find_score_columns(columns: Sequence[str]) -> list[int]:
    """Return the indices of `score`, `score_2` and so on."""
    return [index for index, column in enumerate(columns) if _SCORE_NAME.fullmatch(column)]


def is_model_score_column(name: str, values: Iterable[str], columns: Sequence[str]) -> bool:
    """Distinguish otnn's column `name` from an unrelated one, such as a count of upvotes or a share of annotators.

    It is otnn's if `columns` has the matching `prediction` column. Users often rename that one to `label`, so it is
    also otnn's if `values` are probabilities rounded to six decimals.
    """
    if name.replace("score", "prediction") in columns:
        return True
    try:
        scores = [float(value.replace(",", ".")) for value in set(values) if value.strip()]
    except ValueError:
        return False
    are_rounded_probabilities = all(0 <= score <= 1 and round(score, _SCORE_DECIMALS) == score for score in scores)
    return are_rounded_probabilities and any(round(score, _MAX_MANUAL_DECIMALS) != score for score in scores)
