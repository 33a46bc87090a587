"""The Neighbor voting and Nearest rows sections."""

from matplotlib.axes import Axes

from otnn.core.formatting import METRIC_TITLES
from otnn.evaluation.experiment import Experiment
from otnn.evaluation.neighborhoods import NeighborhoodAnalysis
from otnn.reporting.document import Cell, Figure, Section, Statistic, Table, arrange_by_pair, build_section
from otnn.reporting.figures import CONSTANT_LINE_STYLE, Legend, get_color, render_panels
from otnn.reporting.phrases import format_data_note
from otnn.reporting.tables import get_constant_score


def build_voting_section(experiment: Experiment, analyses: list[NeighborhoodAnalysis], citation: str) -> Section | None:
    """Return the section. `citation` names the published analysis that it corresponds to."""
    analyses_by_title = {_format_title(analysis): analysis for analysis in analyses if analysis.voting_scores}
    if not analyses_by_title:
        return None
    data_note = format_data_note(experiment, (analysis.entry for analysis in analyses))
    panels = render_panels(analyses_by_title, _draw_voting_scores, data_note, "neighbors, k", "test F1")
    tables_by_title = {
        title: [_build_voting_table(experiment, analysis)] for title, analysis in analyses_by_title.items()
    }
    introduction = (
        "Each test text gets the majority label of its k nearest source rows, by frozen sentence embeddings and by "
        f"the embeddings that the first seed's model learned ({citation})."
    )
    blocks = [Figure("voting", "Test F1 of the vote", panels), *arrange_by_pair(tables_by_title)]
    return build_section("Neighbor voting", introduction, blocks)


def build_examples_section(
    experiment: Experiment, analyses: list[NeighborhoodAnalysis], citation: str
) -> Section | None:
    """Return the section. `citation` names the published analysis that it corresponds to."""
    tables_by_title = {
        _format_title(analysis): _build_example_tables(experiment, analysis)
        for analysis in analyses
        if analysis.examples
    }
    introduction = (
        f"A test text's nearest source rows by cosine similarity, in both embedding spaces ({citation}). The texts "
        "are taken from each class in turn, ordered by a hash of their ids and regardless of their scores. Only "
        "private/report.html shows the comments' text."
    )
    return build_section("Nearest rows", introduction, arrange_by_pair(tables_by_title))


def _format_title(analysis: NeighborhoodAnalysis) -> str:
    return f"{analysis.entry.pair}, {analysis.entry.name}"


def _draw_voting_scores(axes: Axes, analysis: NeighborhoodAnalysis) -> Legend:
    legend: Legend = {}
    for index, (space, scores_by_k) in enumerate(analysis.voting_scores.items()):
        f1_scores = [100 * (scores["f1"] or 0) for scores in scores_by_k.values()]
        [line] = axes.plot(list(scores_by_k), f1_scores, "o-", color=get_color(index), markersize=3.5)
        legend[f"{space} embeddings"] = line
    axes.grid(axis="y")
    legend["constant"] = axes.axhline(get_constant_score(analysis.entry, "f1").mean or 0, **CONSTANT_LINE_STYLE)
    return legend


def _build_voting_table(experiment: Experiment, analysis: NeighborhoodAnalysis) -> Table:
    entry, scores = analysis.entry, analysis.voting_scores
    column_keys = [(space, score_name) for score_name in ("f1", "macro_f1") for space in scores]
    rows: list[list[Cell]] = [
        [str(k), *(Statistic.from_samples([scores[space][k][score_name]]) for space, score_name in column_keys)]
        for k in scores["sentence"]
    ]
    rows.append(["constant", *(get_constant_score(entry, score_name) for _, score_name in column_keys)])
    return Table(
        name=f"voting-{entry.pair}-{entry.name}",
        title=f"{_format_title(analysis)}: test scores of the vote",
        columns=["k", *(f"{space} {METRIC_TITLES[score_name]}" for space, score_name in column_keys)],
        rows=rows,
        data_note=format_data_note(experiment, [entry]),
    )


def _build_example_tables(experiment: Experiment, analysis: NeighborhoodAnalysis) -> list[Table]:
    entry = analysis.entry
    tables = []
    for number, example in enumerate(analysis.examples, start=1):
        query = example.query
        rows: list[list[Cell]] = [["test text", "", query.id, query.class_name, "", query.text]]
        for space, neighbors in example.neighbors.items():
            for rank, (row, cosine) in enumerate(neighbors, start=1):
                rows.append([space, rank, row.id, row.class_name, Statistic(cosine), row.text])
        table = Table(
            name=f"nearest-{entry.pair}-{entry.name}-{number}",
            title=f"{_format_title(analysis)}: example {number}",
            columns=["space", "rank", "id", "label", "cosine", "text"],
            rows=rows,
            data_note=format_data_note(experiment, [entry]),
            digits=3,
            has_private_column=True,
        )
        tables.append(table)
    return tables
