"""The files of a report directory. Only `private/` holds comment text."""

from pathlib import Path

from otnn.reporting.csv_files import write_table_csv
from otnn.reporting.document import Figure, Section, Table
from otnn.reporting.html_page import render_html
from otnn.reporting.markdown import render_markdown
from otnn.storage.files import write_text


def write_document(document: Section, output_directory: Path) -> None:
    """Write `document` as HTML and Markdown, each table as CSV, and each figure as SVG."""
    public_document = document.drop_private_columns()
    write_text(output_directory / "report.html", render_html(public_document))
    write_text(output_directory / "report.md", render_markdown(public_document))
    figure_directory = output_directory / "figures"
    figure_directory.mkdir()
    for block in public_document.iterate_leaves():
        if isinstance(block, Table):
            write_table_csv(block, output_directory / "tables")
        elif isinstance(block, Figure):
            for file_name, svg in zip(block.file_names, block.panels.values(), strict=True):
                (figure_directory / file_name).write_bytes(svg)

    tables = [block for block in document.iterate_leaves() if isinstance(block, Table)]
    private_tables = [table for table in tables if table.has_private_column]
    for table in private_tables:
        write_table_csv(table, output_directory / "private" / "tables")
    if private_tables:
        write_text(output_directory / "private" / "report.html", render_html(document))
