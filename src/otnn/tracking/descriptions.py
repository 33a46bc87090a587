"""Markdown for MLflow's description fields. MLflow renders a table without any space between its cells."""

import re

MAX_DESCRIPTION_LENGTH = 5000
_TABLE = re.compile(r"^(?P<header>\|.*\|)\n\|[ :|-]+\|\n(?P<body>(?:\|.*\|(?:\n|\Z))*)", re.MULTILINE)
_CELL_SEPARATOR = re.compile(r"(?<!\\)\|")


def format_card_description(card_text: str) -> str:
    """Return a model card as a description. A card has no HTML or links of its own, so any are a user's text."""
    return truncate_description(convert_tables_to_lists(escape_markdown(card_text)))


def convert_tables_to_lists(markdown: str) -> str:
    """Replace each table with a list that has one item for each row, and also fits a narrow screen."""
    return _TABLE.sub(_convert_table, markdown)


def escape_markdown(text: str) -> str:
    """Disable HTML, links and images."""
    return text.replace("<", "&lt;").replace("[", "&#91;")


def truncate_description(markdown: str) -> str:
    """Return the complete lines that fit in a description."""
    if len(markdown) <= MAX_DESCRIPTION_LENGTH:
        return markdown
    return markdown[:MAX_DESCRIPTION_LENGTH].rpartition("\n")[0]


def _convert_table(table: re.Match[str]) -> str:
    list_title, *column_titles = _split_cells(table["header"])
    previous_line = table.string[: table.start()].rstrip().rpartition("\n")[2]
    items = [] if previous_line.startswith("#") else [f"{list_title}:\n\n"]
    for row_title, *cells in map(_split_cells, table["body"].rstrip("\n").split("\n") if table["body"] else ()):
        if len(column_titles) > 1:
            cells = [f"*{title}* {cell}" for title, cell in zip(column_titles, cells, strict=False) if cell]
        if any(cells):
            items.append(f"- **{row_title}**: {'; '.join(cells)}\n")
    return "".join(items)


def _split_cells(line: str) -> list[str]:
    return [cell.strip().replace("\\|", "|") for cell in _CELL_SEPARATOR.split(line)[1:-1]]
