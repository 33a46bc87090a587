"""Formatting of tables and comments for the terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

from tabulate import tabulate

from otnn.core.formatting import METRIC_TITLES, format_count, format_estimate
from otnn.core.metrics import Scores


def print_table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Print left-aligned columns. Cells are never parsed as numbers."""
    # The header is passed as a row because tabulate would pad it with two more spaces.
    cells = [[str(cell) for cell in row] for row in (header, *rows)]
    print(tabulate(cells, tablefmt="plain", disable_numparse=True, preserve_whitespace=True))


def print_scores(scores_by_title: Mapping[str, Scores]) -> None:
    """Print one column for each item of `scores_by_title`: percentages with their intervals, and the positives."""
    columns = scores_by_title.values()
    rows = [[title, *(format_estimate(scores, name) for scores in columns)] for name, title in METRIC_TITLES.items()]
    if any(scores.get("positive_count") is not None for scores in columns):
        rows.append(["positives", *(format_count(scores.get("positive_count")) for scores in columns)])
    print_table(["", *scores_by_title], rows)


def print_class_scores(title: str, scores_by_class: Mapping[str, Scores]) -> None:
    """Print one row for each class, or nothing if `scores_by_class` is empty."""
    names = ("f1", "precision", "recall")
    rows = [
        [format_excerpt(class_name), *(format_estimate(scores, name) for name in names), scores["positive_count"]]
        for class_name, scores in scores_by_class.items()
    ]
    if rows:
        print()
        print_table([title, *(METRIC_TITLES[name] for name in names), "rows"], rows)


def format_excerpt(text: str, length: int = 100) -> str:
    """Return at most `length` characters of `text`, on one line and without terminal control characters."""
    single_line = " ".join(text.split())
    printable = "".join(character if character.isprintable() else " " for character in single_line)
    return printable if len(printable) <= length else printable[: length - 1] + "…"
