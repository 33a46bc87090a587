"""The tags and the description that summarize a run's scores."""

from mlflow.utils.mlflow_tags import MLFLOW_RUN_NOTE

from otnn.core.estimates import INTERVAL_LEVEL
from otnn.core.formatting import METRIC_TITLES, format_estimate, format_score_summary
from otnn.core.metrics import Scores
from otnn.inference.provenance import RunMetrics
from otnn.runs.directory import Run
from otnn.tracking.descriptions import escape_markdown, truncate_description

SCORE_TAGS = {"validation": "validation_scores", "test": "test_scores"}
"""By split name, the tag of a run and of its registered version that summarizes the scores."""


def build_score_tags(run: Run, metrics: RunMetrics) -> dict[str, str]:
    """Return a summary of each split's scores, and the description of the run's page."""
    tags = {tag: format_score_summary(getattr(metrics, split_name)) for split_name, tag in SCORE_TAGS.items()}
    return tags | {"validation_kind": run.record.validation_title, MLFLOW_RUN_NOTE: _describe_scores(run, metrics)}


def _describe_scores(run: Run, metrics: RunMetrics) -> str:
    """Return Markdown with the scores, by class if there are three or more, and the row counts."""
    lines = []  # MLflow shows only the first four lines until the description is expanded.
    for split_name, title in zip(SCORE_TAGS, (run.record.validation_title, "test"), strict=True):
        scores = getattr(metrics, split_name)
        lines.append(f"- **{title}**: {format_score_summary(scores)}; {_format_other_scores(scores)}")
        for class_name, class_scores in metrics.class_scores.get(split_name, {}).items():
            lines.append(f"    - {escape_markdown(class_name)}: {format_score_summary(class_scores)}")
    lines += ["", f"Scores are in points, with {INTERVAL_LEVEL:.0%} intervals. Rows:", ""]
    for role, corpus in run.record.data.iterate_corpora():
        row_counts = ", ".join(f"{count:,} {split_name}" for split_name, count in corpus.row_counts.items())
        lines.append(f"- **{role}** {escape_markdown(corpus.name)}: {row_counts}")
    return truncate_description("\n".join(lines))


def _format_other_scores(scores: Scores) -> str:
    return ", ".join(f"{METRIC_TITLES[name]} {format_estimate(scores, name)}" for name in ("macro_f1", "auroc"))
