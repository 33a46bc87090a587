"""The document model as one self-contained HTML page."""

import base64
from pathlib import Path

import jinja2

from otnn.reporting.document import Section


def render_html(document: Section) -> str:
    """Render `document` with its styles and figures inlined, so that the page loads no other resource."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    environment.filters["type_name"] = lambda value: type(value).__name__
    return environment.get_template("page.html").render(document=document) + "\n"
