"""The files that `dvc metrics show` and `dvc plots show` read. Their scores are in [0, 1]."""

from pathlib import Path
from typing import Any

from matplotlib import colormaps
from matplotlib.colors import to_hex

from otnn.evaluation.experiment import Experiment, ValidationCurve, group_by_pair
from otnn.reporting.csv_files import write_csv
from otnn.reporting.phrases import format_data_note
from otnn.reporting.tables import PAIR_SCORE_NAMES, summarize_pair_scores
from otnn.storage.files import write_json

_COLORS = [to_hex(colormaps["tab20"](index)) for index in (*range(0, 20, 2), *range(1, 20, 2))]
_PLOT_COLUMNS = (*PAIR_SCORE_NAMES, "f1_low", "f1_high", "positive_count")
_BAR_CHART_SPEC = {
    "width": 260,
    "height": {"step": 16},
    "mark": {"type": "bar", "tooltip": {"content": "data"}},
    "encoding": {
        "x": {"field": "<DVC_METRIC_X>", "type": "quantitative", "scale": {"domain": [0, 1]}},
        "y": {"field": "method", "sort": None, "title": None},
        "yOffset": {"field": "rev"},
        "color": {"field": "rev"},
    },
}
_LINE_CHART_SPEC = {
    "width": 300,
    "height": 220,
    "mark": {"type": "line", "tooltip": {"content": "data"}},
    "encoding": {
        "x": {"field": "<DVC_METRIC_X>", "type": "quantitative"},
        "y": {"field": "<DVC_METRIC_Y>", "type": "quantitative", "scale": {"zero": False}},
        "color": {"field": "method", "sort": None, "scale": {"range": _COLORS}},
        "strokeDash": {"field": "rev"},
        "detail": {"field": "seed"},
    },
}


def write_dvc_metrics(experiment: Experiment, path: Path) -> None:
    metrics: dict[str, Any] = _collect_mean_scores(experiment)
    if data_note := format_data_note(experiment, experiment.main_entries):
        metrics["note"] = data_note
    write_json(path, metrics)


def write_dvc_plots(experiment: Experiment, curves: list[ValidationCurve], directory: Path) -> None:
    """Write the data and the Vega-Lite template of two plots: mean test scores, and validation losses."""
    notes_by_pair = {
        pair: format_data_note(experiment, entries) for pair, entries in group_by_pair(experiment.entries).items()
    }
    score_rows = [
        [pair, entry_name, *(scores.get(score_name, "") for score_name in _PLOT_COLUMNS), notes_by_pair[pair]]
        for pair, scores_by_entry in _collect_mean_scores(experiment).items()
        for entry_name, scores in scores_by_entry.items()
    ]
    write_csv(directory / "scores.csv", ["pair", "method", *_PLOT_COLUMNS, "note"], score_rows)

    curve_rows = [
        [curve.pair, curve.entry_name, curve.seed, step, round(loss, 4), notes_by_pair[curve.pair]]
        for curve in curves
        for step, loss in curve.points
    ]
    write_csv(directory / "curves.csv", ["pair", "method", "seed", "step", "validation_loss", "note"], curve_rows)

    data_note = format_data_note(experiment, experiment.main_entries)
    write_json(directory / "scores.vl.json", _build_template(_BAR_CHART_SPEC, data_note))
    write_json(directory / "curves.vl.json", _build_template(_LINE_CHART_SPEC, data_note))


def _collect_mean_scores(experiment: Experiment) -> dict[str, dict[str, dict[str, float]]]:
    """Return the mean test scores by pair, entry name and score name, with F1's bounds and the positives."""
    means: dict[str, dict[str, dict[str, float]]] = {}
    for pair, entries in group_by_pair(experiment.main_entries).items():
        for score_name in PAIR_SCORE_NAMES:
            for entry_name, score in summarize_pair_scores(entries, score_name).items():
                if score.mean is not None:
                    means.setdefault(pair, {}).setdefault(entry_name, {})[score_name] = round(score.mean / 100, 4)
        for entry in entries:
            scores = means[pair][entry.name]
            if entry.intervals and not entry.is_constant:
                scores["f1_low"], scores["f1_high"] = (round(bound, 4) for bound in entry.intervals["f1"])
            if (positive_count := entry.runs[0].test["positive_count"]) is not None:
                scores["positive_count"] = positive_count
    return means


def _build_template(chart_spec: dict[str, Any], data_note: str) -> dict[str, Any]:
    """Return a Vega-Lite template with one panel per pair. DVC's templates cannot separate the runs of one file."""
    return {
        "$schema": "https://vega.github.io/schema/vega-lite/v5.json",
        "data": {"values": "<DVC_METRIC_DATA>"},
        "title": {"text": "<DVC_METRIC_TITLE>", "subtitle": data_note},
        "facet": {"field": "pair", "sort": None, "title": None},
        "columns": 3,
        "spec": chart_spec,
    }
