"""`otnn evaluate`."""

import pandas as pd

from otnn.cli.tables import format_excerpt, print_class_scores, print_table
from otnn.core.estimates import INTERVAL_LEVEL
from otnn.core.formatting import METRIC_TITLES, format_percent
from otnn.corpora.label_sides import LabelSides
from otnn.evaluation.model_evaluation import ModelEvaluation
from otnn.evaluation.robustness import RobustnessTable
from otnn.loading import load
from otnn.project.evaluation import evaluate_on_data, log_evaluation_result, read_evaluation_data
from otnn.tabular.options import ReadOptions

_MAX_ERROR_COUNT = 10


def run_evaluate(
    model: str,
    file: str,
    sheet: str | None,
    encoding: str | None,
    text_column: str | None,
    label_column: str | None,
    positive: list[str],
    negative: list[str],
    ignore: list[str],
    precision: float | None,
    recall: float | None,
) -> None:
    data = read_evaluation_data(file, text_column, label_column, ReadOptions(sheet, encoding))
    if description := data.rows.attrs.get("description"):
        print(f"Read {description}.")
    loaded_model = load(model)
    if precision is not None or recall is not None:
        loaded_model = loaded_model.meeting(precision=precision, recall=recall)
    result = evaluate_on_data(loaded_model, data, LabelSides(tuple(positive), tuple(negative), tuple(ignore)))

    _print_scores(result.evaluation, data.blank_count)
    for title, groups in result.group_accuracies.items():
        _print_group_accuracies(title, groups)
    if result.robustness:
        _print_robustness(result.robustness)
    _print_errors(result.evaluation)
    if logged := log_evaluation_result(loaded_model, data, result):
        version = logged.model_version
        suffix = f" against {version.name} version {version.version}" if version else ""
        print(f"\nLogged in MLflow{suffix}.")


def _print_scores(evaluation: ModelEvaluation, blank_count: int) -> None:
    scored_count, excluded_count = len(evaluation.rows), evaluation.excluded_count
    print(f"Scored {scored_count:,} labeled rows; left out {excluded_count:,} that the model trained on.")
    if blank_count:
        print(f"Also left out {blank_count:,} rows without a text or a label.")
    if evaluation.vote_counts.ignored_count:
        print(f"Also left out {evaluation.vote_counts.ignored_count:,} rows with an ignored label.")
    if evaluation.vote_counts.merged_count or evaluation.vote_counts.tie_count:
        print(f"Votes: {evaluation.vote_counts.describe_votes()}.")
    rows = []
    for score_name, title in METRIC_TITLES.items():
        score, constant_score = evaluation.scores[score_name], evaluation.constant_scores[score_name]
        interval = " to ".join(map(format_percent, evaluation.intervals.get(score_name, ())))
        rows.append([title, format_percent(score), interval, format_percent(constant_score)])
    print_table(["", "score", f"{INTERVAL_LEVEL:.0%} interval", "constant"], rows)
    if (positive_count := evaluation.scores["positive_count"]) is not None:
        print(f"{positive_count:,} of the {scored_count:,} rows are positives.")
    print_class_scores("class", evaluation.class_scores)


def _print_group_accuracies(title: str, groups: pd.DataFrame) -> None:
    rows = [[name, row_count, format_percent(accuracy)] for name, row_count, accuracy in groups.itertuples()]
    print()
    print_table([title, "rows", "accuracy"], rows)


def _print_robustness(table: RobustnessTable) -> None:
    print(f"\nRobustness, on {table.harmful_count} harmful and {table.harmless_count} harmless rows:")
    rows = [[row.edit, format_percent(row.recall), format_percent(row.false_positive_rate)] for row in table.rows]
    print_table(["edit", "recall", "false-positive rate"], rows)


def _print_errors(evaluation: ModelEvaluation) -> None:
    class_names = evaluation.class_names
    rows = [
        [class_names[error.label], class_names[error.prediction], f"{error.confidence:.2f}", format_excerpt(error.text)]
        for error in evaluation.select_confident_errors(_MAX_ERROR_COUNT).itertuples()
    ]
    if rows:
        print("\nThe most confident errors:")
        print_table(["label", "prediction", "confidence", "text"], rows)
