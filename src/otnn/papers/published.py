"""Parsing of the tables that are copied from papers."""

from collections.abc import Sequence

from otnn.reporting.document import Statistic


def parse_published_table(table: str, pairs: Sequence[str], scale: float = 1) -> dict[tuple[str, str], Statistic]:
    """Parse lines of an entry name and one `mean` or `mean±deviation` per pair, and multiply them by `scale`."""
    values = {}
    for line in table.strip().splitlines():
        entry_name, *cells = line.split()
        for pair, cell in zip(pairs, cells, strict=True):
            mean, _, deviation = cell.partition("±")
            values[entry_name, pair] = Statistic(scale * float(mean), scale * float(deviation) if deviation else None)
    return values


def format_caveat(citation: str) -> str:
    return f"Published values are copied from {citation}, not measured here; the encoder, training and data may differ."
