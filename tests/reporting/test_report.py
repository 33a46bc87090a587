import csv
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import f1_score, precision_score, recall_score, roc_auc_score
from synthetic_runs import CANARY_WORD, SyntheticBuild, read_table

from otnn.core.labels import LabelSchema
from otnn.storage.files import read_json
from otnn.storage.hashing import hash_directory_files

NOTE = "model-written and model-labelled"
PAIR = "forum-to-chat"
PIXELS_PER_POINT = 96 / 72


def read_section_titles(report_directory):
    return re.findall(r"^## (.*)", (report_directory / "report.md").read_text(), re.MULTILINE)


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    build = SyntheticBuild(tmp_path_factory.mktemp("grid")).add_pair("forum", "chat", note=NOTE)
    build.add_entry("otnn", 2.5).add_entry("seq-ft", 0.6, seeds=(2, 1, 0)).add_entry("ot", [1, 1, None])
    build.add_entry("knn", status="skipped", reason="The labels do not match.")
    build.add_entry("weighted-knn", status="skipped", reason="The labels do not match.")
    build.add_entry("pretrand", seeds=[0], status="failed", reason="The loss diverged.")
    build.add_study("otnn", {"ot.k": 30}).add_entry("otnn-untuned", 1.2, role="untuned", base_name="otnn")
    return build.add_study("ot", {}, win_rate=0.6)


@pytest.fixture(scope="module")
def report_directory(build):
    return build.write_report()


@pytest.fixture(scope="module")
def table_directory(report_directory):
    return report_directory / "tables"


@pytest.fixture(scope="module")
def results_text(report_directory):
    return (report_directory / "results.txt").read_text()


def test_results_are_means_and_sample_deviations_over_seeds(build, report_directory, table_directory, results_text):
    row = read_table(table_directory / f"results-{PAIR}.csv").loc["otnn"]
    tables = build.read_test_rows("otnn")
    expected = {
        "F1": build.compute_test_f1("otnn"),
        "precision": np.array([100 * precision_score(rows["label"], rows["prediction"]) for rows in tables]),
        "recall": np.array([100 * recall_score(rows["label"], rows["prediction"]) for rows in tables]),
        "macro-F1": build.compute_test_f1("otnn", average="macro"),
        "AUROC": np.array([100 * roc_auc_score(rows["label"], rows["p1"]) for rows in tables]),
    }
    for title, scores in expected.items():
        assert row[f"test {title}"] == pytest.approx(scores.mean(), abs=1e-3)
        assert row[f"test {title} deviation"] == pytest.approx(scores.std(ddof=1), abs=1e-3)

    f1, *other_scores = expected.values()
    low, high = row[["test F1 low", "test F1 high"]]
    cells = [f"{f1.mean():.1f} ± {f1.std(ddof=1):.1f} ({low:.1f} to {high:.1f})"]
    assert " ".join(cells + [f"{scores.mean():.1f}" for scores in other_scores]) in " ".join(results_text.split())
    positive_count = tables[0]["label"].sum()
    assert f"120 test rows, {positive_count} positives" in results_text

    score_names = ["f1", "precision", "recall", "macro_f1", "auroc"]
    means = {name: scores.mean() / 100 for name, scores in zip(score_names, expected.values(), strict=True)}
    means |= {"f1_low": low / 100, "f1_high": high / 100, "positive_count": positive_count}
    assert read_json(report_directory / "metrics.json")[PAIR]["otnn"] == pytest.approx(means, abs=1e-4)
    plotted_scores = pd.read_csv(report_directory / "plots" / "scores.csv").iloc[0]
    assert plotted_scores[list(means)].to_dict() == pytest.approx(means, abs=1e-4)


@pytest.mark.parametrize("runs_constant", [False, True])
def test_baseline_is_best_constant_for_each_score(tmp_path, runs_constant):
    build = SyntheticBuild(tmp_path).add_pair("forum", "reviews").add_entry("otnn", seeds=[0])
    if runs_constant:
        build.add_entry("constant", None, seeds=[0])
    report_directory = build.write_report(classes=False)

    labels = build.read_test_rows("otnn")[0]["label"]
    assert labels.mean() < 0.5
    f1 = f1_score(labels, np.ones_like(labels))
    macro_f1 = f1_score(labels, np.zeros_like(labels), average="macro")
    scores = read_json(report_directory / "metrics.json")["forum-to-reviews"]["constant"]
    assert (scores["f1"], scores["macro_f1"]) == pytest.approx((f1, macro_f1), abs=1e-4)
    for name in ("results", "intervals"):
        row = read_table(report_directory / "tables" / f"{name}-forum-to-reviews.csv").loc["constant"]
        assert row[["test F1", "test macro-F1"]].tolist() == pytest.approx([100 * f1, 100 * macro_f1], abs=1e-3)


def test_results_mark_collapsed_run_and_keep_it_in_mean(build, table_directory, results_text):
    table = read_table(table_directory / f"results-{PAIR}.csv")
    assert table["test F1 collapsed runs"].dropna().to_dict() == {"ot": 1}
    assert table.loc["ot", "test F1"] == pytest.approx(build.compute_test_f1("ot").mean(), abs=1e-3)
    assert [line.split()[0] for line in results_text.splitlines() if "†" in line] == ["ot", "†"]


def test_results_text_lists_each_unfinished_reason_once(results_text):
    assert results_text.count("The labels do not match.") == 1
    assert f"Skipped 6 runs of knn and weighted-knn on {PAIR}." in results_text
    assert f"Failed 1 run of pretrand on {PAIR}. The loss diverged." in results_text


def test_report_includes_corpus_note_in_every_file_with_scores(report_directory):
    files_without_note = {path.name for path in report_directory.rglob("*.*") if NOTE not in path.read_text()}
    assert files_without_note == {"data.csv", "methods.csv", "timing.csv"}


@pytest.mark.parametrize("file_name", ["report.html", "report.md", "results.txt"])
def test_page_states_corpus_note_once(report_directory, file_name):
    assert (report_directory / file_name).read_text().count(NOTE) == 1


def test_panels_fit_phone_screen_with_readable_text(report_directory):
    for path in report_directory.glob("figures/*.svg"):
        svg = path.read_text()
        assert float(re.search(r'width="([\d.]+)pt"', svg)[1]) * PIXELS_PER_POINT <= 360
        assert min(map(float, re.findall(r"font[^;]*? ([\d.]+)px", svg))) * PIXELS_PER_POINT >= 12


def test_mcnemar_table_pairs_runs_by_seed(build, table_directory):
    row = read_table(table_directory / f"mcnemar-{PAIR}.csv").loc["otnn"]
    baseline_runs = build.read_test_rows("seq-ft")[::-1]  # Its seeds are in descending order.
    for seed, runs in enumerate(zip(build.read_test_rows("otnn"), baseline_runs, strict=True)):
        candidate_correct, baseline_correct = (rows["prediction"] == rows["label"] for rows in runs)
        candidate_only_count = int((candidate_correct & ~baseline_correct).sum())
        discordant_count = int((candidate_correct != baseline_correct).sum())
        p_value = stats.binomtest(candidate_only_count, discordant_count).pvalue
        assert row[f"seed {seed}"] == f"{p_value:.3g} (+{candidate_correct.sum() - baseline_correct.sum()})"
    assert (row["seeds better"], row["seeds worse"]) == (3, 0)


def test_report_names_and_does_not_compare_entries_with_other_test_rows(tmp_path):
    build = SyntheticBuild(tmp_path).add_pair("a", "b").add_entry("seq-ft").add_entry("svm")
    build.add_pair("a", "b", test_row_count=100, split_name="other").add_entry("otnn")
    report_directory = build.write_report(classes=False)
    assert list(read_table(report_directory / "tables" / "mcnemar-a-to-b.csv").index) == ["svm"]
    assert "Other test rows were used for otnn" in (report_directory / "report.md").read_text()


def test_interval_matches_scipy_bootstrap_of_mean_over_seeds(build, table_directory):
    runs = build.read_test_rows("ot")
    labels = runs[0]["label"].to_numpy()
    predictions = np.array([rows["prediction"] for rows in runs])

    def compute_mean_f1(indices):
        true_positive_counts = (predictions[:, indices] & labels[indices]).sum(axis=1)
        return np.mean(200 * true_positive_counts / (predictions[:, indices].sum(axis=1) + labels[indices].sum()))

    expected = stats.bootstrap([np.arange(len(labels))], compute_mean_f1, n_resamples=4000, method="percentile", rng=1)
    interval = read_table(table_directory / f"intervals-{PAIR}.csv").loc["ot", "F1 interval"]
    assert list(map(float, interval.split(" to "))) == pytest.approx(list(expected.confidence_interval), abs=0.8)


def test_tuning_table_shows_tuned_and_untuned_scores(build, table_directory):
    table = read_table(table_directory / f"tuning-{PAIR}.csv")
    assert table.loc["otnn", "tuned F1"] == pytest.approx(build.compute_test_f1("otnn").mean(), abs=1e-3)
    assert table.loc["otnn", "untuned F1"] == pytest.approx(build.compute_test_f1("otnn-untuned").mean(), abs=1e-3)
    assert table.loc["otnn", "verdict"].startswith("Chose ot.k 30. Trial 2 beat the defaults' auroc in 97%")
    assert table.loc["otnn", "verdict"].endswith("Trials: 2 complete and 1 pruned.")
    assert table.loc["ot", "verdict"].startswith("The defaults were kept.")
    assert table.loc["ot", "tuned F1"] == table.loc["ot", "untuned F1"]


def test_class_table_matches_scikit_learn(build, table_directory):
    class_f1 = read_table(table_directory / f"classes-{PAIR}.csv").loc["otnn"].filter(regex=r"rows\)$")
    assert class_f1.tolist() == pytest.approx(build.compute_test_f1("otnn", average=None).mean(axis=0), abs=1e-3)


def test_timing_table_summarizes_epoch_seconds(table_directory):
    assert read_table(table_directory / "timing.csv").loc["otnn"].tolist() == [3, 1]


def test_provenance_tables_show_row_counts_and_credit(table_directory):
    assert read_table(table_directory / "data.csv").loc[PAIR].tolist() == [40, 30, 120, 50, 3, 2]
    assert read_table(table_directory / "corpora.csv").loc["chat"].tolist() == [
        "Makers of chat",
        "MIT",
        f"Data of chat: {NOTE}.",
    ]


def test_dvc_curves_hold_validation_steps_only(report_directory):
    curve = pd.read_csv(report_directory / "plots" / "curves.csv").query("method == 'otnn' and seed == 1")
    assert dict(zip(curve["step"], curve["validation_loss"], strict=True)) == {5: 0.5, 10: 0.25, 15: 0.1667, 20: 0.125}


def test_report_is_deterministic(build, report_directory):
    assert hash_directory_files(build.write_report("repeated")) == hash_directory_files(report_directory)


def test_report_is_self_contained_and_has_no_comment_text(report_directory):
    page = (report_directory / "report.html").read_text()
    links = re.findall(r'(?:src|href)="([^"]*)"', page)
    inline_figure_count = sum(link.startswith("data:image/svg+xml") for link in links)
    assert inline_figure_count == len(list(report_directory.glob("figures/*"))) == 7
    assert all(link.startswith(("#", "data:")) for link in links)
    assert "published" not in page.lower()
    assert not (report_directory / "private").exists()
    assert not [path for path in report_directory.rglob("*.*") if CANARY_WORD in path.read_text()]


def test_report_omits_analyses_that_are_disabled_or_have_no_runs(build, report_directory):
    expected = [
        "Challenger for chat: otnn",
        "Results",
        "Significance",
        "Tuning",
        "Classes",
        "Time",
        "Data and settings",
    ]
    assert read_section_titles(report_directory) == expected
    without_runs = {"ablation": True, "label_counts": [300], "ce_knn_ks": [10], "voting": True, "examples": 1}
    minimal_directory = build.write_report("minimal", significance=False, classes=False, timing=False, **without_runs)
    assert read_section_titles(minimal_directory) == [expected[0], "Results", "Tuning", "Data and settings"]


def test_report_escapes_user_text_and_limits_line_width(tmp_path):
    labels = LabelSchema(("=1+1", "<b>a|b</b> $x^$", "_侮辱"))
    build = SyntheticBuild(tmp_path).add_pair("a" * 60, "b" * 60, labels, note="<i>copy</i> " * 20)
    build.add_entry("long-" * 24).add_entry("svm", status="failed", reason="<u>why</u> " * 20)

    report_directory = build.write_report()

    assert max(map(len, (report_directory / "results.txt").read_text().splitlines())) <= 100
    html, markdown = ((report_directory / name).read_text() for name in ("report.html", "report.md"))
    assert not re.search(r"(?<!\\)<[biu]>", html + markdown)
    assert "&lt;b&gt;a|b&lt;/b&gt;" in html
    assert r"\<b\>a\|b" in markdown
    csv_lines = [line for path in report_directory.rglob("*.csv") for line in path.read_text().splitlines()]
    cells = [cell for row in csv.reader(csv_lines) for cell in row]
    assert any(cell.startswith("'=1+1") for cell in cells)
    assert not any(cell.startswith("=") for cell in cells)
    [curves_path] = report_directory.glob("figures/precision-recall-*")
    assert set(labels.names) <= set(ElementTree.parse(curves_path).getroot().itertext())


def test_report_preserves_entry_names_that_look_like_numbers(tmp_path):
    build = SyntheticBuild(tmp_path).add_pair("a", "b").add_entry("1e-3", seeds=[0]).add_entry("0.10", seeds=[0])
    report_directory = build.write_report(classes=False, significance=False)
    assert re.search(r"^1e-3 .*\n0\.10 ", (report_directory / "results.txt").read_text(), re.MULTILINE)
    timing_section = (report_directory / "report.md").read_text().partition("## Time")[2]
    assert re.search(r"^\| 1e-3 +\| +2\.0 \|\n\| 0\.10 ", timing_section, re.MULTILINE)


def test_report_accepts_grid_with_only_constant(tmp_path):
    report_directory = SyntheticBuild(tmp_path).add_pair("a", "b").add_entry("constant", None).write_report()
    assert list(read_json(report_directory / "metrics.json")["a-to-b"]) == ["constant"]
    assert read_section_titles(report_directory) == ["No challenger for b", "Results", "Classes", "Data and settings"]
