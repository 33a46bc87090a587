"""The document model as Markdown."""

import re
from collections.abc import Iterator

from tabulate import tabulate

from otnn.reporting.document import Block, Cell, Figure, Section, Statistic, Table

_MARKUP_PATTERN = re.compile(r"[\\`*\[\]<>|&~$]|\b_|_\b")


def render_markdown(block: Block, heading_level: int = 1) -> str:
    """Render `block`. `heading_level` is that of its outermost section."""
    return "\n\n".join(_iterate_paragraphs(block, heading_level)) + "\n"


def escape_markdown(text: str) -> str:
    """Return `text` on one line, with its markup characters escaped."""
    return _MARKUP_PATTERN.sub(r"\\\g<0>", " ".join(text.split()))


def _iterate_paragraphs(block: Block, heading_level: int) -> Iterator[str]:
    match block:
        case Section():
            yield f"{'#' * heading_level} {escape_markdown(block.title)}"
            for child in block.blocks:
                yield from _iterate_paragraphs(child, heading_level + 1)
        case Table():
            yield f"**{escape_markdown(block.title)}**"
            yield _render_table(block)
            if block.footnotes:
                yield escape_markdown(" ".join(block.footnotes))
        case Figure():
            panels = zip(block.panels, block.file_names, strict=True)
            yield "\n".join(f"![{escape_markdown(title)}](figures/{file_name})" for title, file_name in panels)
            yield escape_markdown(f"{block.title}.")
        case str():
            yield escape_markdown(block)


def _render_table(table: Table) -> str:
    headers = [escape_markdown(title) for title in table.columns]
    rows = [[escape_markdown(_format_cell(cell, table.digits)) for cell in row] for row in table.rows]
    alignments = ["right" if is_numeric else "left" for is_numeric in table.is_numeric_column]
    return tabulate(rows, headers, tablefmt="pipe", colalign=alignments, disable_numparse=True)


def _format_cell(cell: Cell, digits: int) -> str:
    match cell:
        case Statistic(published=Statistic() as published):
            return f"{cell.format_value(digits)} (published {published.format_value(digits)})"
        case Statistic():
            return cell.format_value(digits)
        case int():
            return f"{cell:,}"
        case _:
            return cell
