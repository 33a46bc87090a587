"""Panels as SVG. The output is deterministic: the same values give the same bytes.

Each panel is its own image, so that a page can wrap them to the screen's width without scaling their text.
"""

import io
import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.typing import RcKeyType

PHONE_WIDTH_INCHES = 3.7
"""355 CSS pixels: a screen of 390, less the page's margins."""

_STYLE: dict[RcKeyType, Any] = {
    "font.size": 9,
    "figure.titlesize": 9,
    "figure.titleweight": "bold",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "0.9",
    "legend.frameon": False,
    "legend.columnspacing": 1.0,
    "legend.handlelength": 1.2,
    "svg.fonttype": "none",
    "svg.hashsalt": "otnn",
    "text.parse_math": False,
}
_CHARACTER_WIDTH_INCHES = 0.08
_LEGEND_HANDLE_INCHES = 0.35
_LEGEND_ROW_INCHES = 0.2
CONSTANT_LINE_STYLE: dict[str, Any] = {"color": "0.45", "linestyle": ":", "linewidth": 1.2}
"""The style of the line that marks the `constant` baseline."""

type Legend = dict[str, Any]
"""Artists by legend label."""


def get_color(index: int) -> str:
    return f"C{index % 10}"


def truncate_label(label: str, max_length: int = 28) -> str:
    """Replace the middle of a label that exceeds `max_length` by an ellipsis."""
    if len(label) <= max_length:
        return label
    half_length = max_length // 2
    return f"{label[:half_length]}…{label[1 - half_length :]}"


def render_panels[T](
    data_by_title: Mapping[str, T],
    draw_panel: Callable[[Axes, T], Legend | None],
    data_note: str,
    x_label: str = "",
    y_label: str = "",
    panel_size: tuple[float, float] = (PHONE_WIDTH_INCHES, 2.7),
) -> dict[str, bytes]:
    """Return the SVG of each item of `data_by_title`, by title.

    Args:
        data_by_title: Each panel's title and data.
        draw_panel: Draws one panel. The artists that it returns go into a legend below it.
        data_note: The corpora's notes. They are the SVG's description, so that a copied file keeps them.
        x_label: The label of the x axis.
        y_label: The label of the y axis.
        panel_size: The width and height of a panel without its legend, in inches.
    """
    metadata = {"Date": None, "Creator": None, "Description": data_note}
    panels = {}
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser renders the text, with its own fonts.
        for title, data in data_by_title.items():
            figure = Figure(figsize=panel_size, layout="constrained")
            figure.suptitle(truncate_label(title, int(panel_size[0] / _CHARACTER_WIDTH_INCHES)))
            if legend := draw_panel(figure.add_subplot(xlabel=x_label, ylabel=y_label), data):
                _add_legend(figure, legend)
            buffer = io.BytesIO()
            figure.savefig(buffer, format="svg", metadata=metadata)
            panels[title] = buffer.getvalue()
    return panels


def _add_legend(figure: Figure, legend: Legend) -> None:
    """Add the legend at the bottom, and heighten the figure so that the axes keep their size."""
    width = figure.get_figwidth()
    labels = [truncate_label(label, int((width - _LEGEND_HANDLE_INCHES) / _CHARACTER_WIDTH_INCHES)) for label in legend]
    item_widths = [_LEGEND_HANDLE_INCHES + _CHARACTER_WIDTH_INCHES * len(label) for label in labels]
    column_count = len(labels) if sum(item_widths) <= width else max(1, int(width / max(item_widths)))
    figure.legend(legend.values(), labels, loc="outside lower center", ncols=column_count)
    figure.set_figheight(figure.get_figheight() + _LEGEND_ROW_INCHES * math.ceil(len(labels) / column_count))
