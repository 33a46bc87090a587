"""The report's document model, independent of the output format. Every string is plain text, without markup."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean, stdev
from typing import Self

COLLAPSE_MARKER = "†"
COLLAPSE_NOTE = (
    f"{COLLAPSE_MARKER} Includes a collapsed run, which predicted one class for all validation rows or all test rows. "
    "It stays in the mean."
)

type Cell = str | int | Statistic
type Block = str | Table | Figure | Section


@dataclass(frozen=True)
class Statistic:
    """A measured mean over seeds, a published value, or both."""

    mean: float | None = None
    deviation: float | None = None
    collapsed_count: int = 0
    """The number of collapsed runs in the mean."""
    published: Statistic | None = None
    interval: tuple[float, float] | None = None

    @classmethod
    def from_samples(cls, samples: Sequence[float | None], scale: float = 100, collapsed_count: int = 0) -> Self:
        """Return the mean and the sample standard deviation of `scale * samples`, ignoring None."""
        values = [scale * sample for sample in samples if sample is not None]
        mean = fmean(values) if values else None
        deviation = stdev(values) if len(values) > 1 else None
        return cls(mean, deviation, collapsed_count)

    def attach_published(self, published: Statistic | None) -> Self:
        return replace(self, published=published)

    def attach_interval(self, interval: tuple[float, float] | None) -> Self:
        """`interval` is in [0, 1], and is converted to percentage points."""
        return replace(self, interval=(100 * interval[0], 100 * interval[1])) if interval else self

    def format_mean(self, digits: int = 1) -> str:
        if self.mean is None:
            return "" if self.published else "-"
        return f"{self.mean:.{digits}f}"

    def format_deviation(self, digits: int = 1) -> str:
        """Format what follows the mean: the deviation and the collapse marker."""
        deviation = "" if self.deviation is None else f" ± {self.deviation:.{digits}f}"
        return deviation + (COLLAPSE_MARKER if self.collapsed_count else "")

    def format_interval(self, digits: int = 1) -> str:
        return " to ".join(f"{bound:.{digits}f}" for bound in self.interval or ())

    def format_value(self, digits: int = 1) -> str:
        """Format the mean, the deviation and the interval, without the published value."""
        interval = f" ({self.format_interval(digits)})" if self.interval else ""
        return self.format_mean(digits) + self.format_deviation(digits) + interval


@dataclass(frozen=True)
class Table:
    name: str
    """The stem of its CSV file."""
    title: str
    columns: list[str]
    rows: list[list[Cell]]
    data_note: str = ""
    """The corpora's notes, for the table's CSV file. A page states them once, at its top."""
    remark: str = ""
    digits: int = 1
    has_private_column: bool = False
    """Whether the last column holds comment text, which only the private page shows."""

    @property
    def has_collapsed_runs(self) -> bool:
        return any(isinstance(cell, Statistic) and cell.collapsed_count for row in self.rows for cell in row)

    @property
    def footnotes(self) -> list[str]:
        collapse_note = COLLAPSE_NOTE if self.has_collapsed_runs else ""
        return [note for note in (self.remark, collapse_note) if note]

    @property
    def is_numeric_column(self) -> list[bool]:
        return [any(not isinstance(row[index], str) for row in self.rows) for index in range(len(self.columns))]

    def drop_private_columns(self) -> Self:
        if not self.has_private_column:
            return self
        public_rows = [row[:-1] for row in self.rows]
        return replace(self, columns=self.columns[:-1], rows=public_rows, has_private_column=False)


@dataclass(frozen=True)
class Figure:
    name: str
    title: str
    panels: Mapping[str, bytes]
    """SVG images by title."""

    @property
    def file_names(self) -> list[str]:
        """One for each panel."""
        if len(self.panels) == 1:
            return [f"{self.name}.svg"]
        return [f"{self.name}-{number}.svg" for number in range(1, len(self.panels) + 1)]


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block] = field(default_factory=list)
    is_folded: bool = False
    """Whether the HTML page shows only the title until it is clicked."""

    def iterate_leaves(self) -> Iterator[str | Table | Figure]:
        """Yield the paragraphs, tables and figures of this section and its subsections."""
        for block in self.blocks:
            if isinstance(block, Section):
                yield from block.iterate_leaves()
            else:
                yield block

    def drop_private_columns(self) -> Self:
        blocks = [
            block.drop_private_columns() if isinstance(block, Section | Table) else block for block in self.blocks
        ]
        return replace(self, blocks=blocks)


def build_section(title: str, introduction: str, blocks: Sequence[Block]) -> Section | None:
    """Return a section that starts with `introduction`, or None if `blocks` is empty."""
    return Section(title, [introduction, *blocks]) if blocks else None


def arrange_by_pair(blocks_by_pair: Mapping[str, Sequence[Block]], fold: bool = True) -> list[Block]:
    """Concatenate the blocks of one or two pairs. With more, make a subsection of each and fold all but the first."""
    if len(blocks_by_pair) <= 2 or not fold:
        return [block for blocks in blocks_by_pair.values() for block in blocks]
    return [Section(pair, blocks, is_folded=index > 0) for index, (pair, blocks) in enumerate(blocks_by_pair.items())]
