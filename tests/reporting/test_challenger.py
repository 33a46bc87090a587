import re

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import f1_score, precision_score, recall_score
from synthetic_runs import SyntheticBuild, read_table

from otnn.core.labels import LabelSchema
from otnn.evaluation.collection import collect_experiment
from otnn.evaluation.selection import describe_selections
from otnn.pipeline.champions import find_champion_directories
from otnn.registry.records import HISTORY_FILE, HistoryRecord, PromotionEvent
from otnn.reporting.plain_text import render_results_text
from otnn.settings.schema import RegistrySettings, Settings

HOLDOUT_INDICES, OUT_OF_FOLD_INDICES, TEST_INDICES = np.arange(30), np.arange(70), np.arange(120)


def create_build(root_directory):
    """`auto` has out-of-fold predictions and wins on validation rows. `target-ft` leads on test rows."""
    build = SyntheticBuild(root_directory).add_pair("forum", "chat")
    build.add_entry("target-ft", 9, seeds=[0]).add_entry("auto", seeds=[0])
    build.rewrite_predictions("target-ft", "validation", HOLDOUT_INDICES >= 12)
    build.rewrite_predictions("auto", "validation", OUT_OF_FOLD_INDICES < 60, fold_count=5)
    return build.rewrite_predictions("auto", "test", TEST_INDICES >= 20)


def set_champions(build, *run_keys, name="chat"):
    events = [
        PromotionEvent(timestamp=str(number), action="promote", run_key=key, version_number=number, note="")
        for number, key in enumerate(run_keys, start=1)
    ]
    directory = build.project.promoted_directory / name
    HistoryRecord(format=1, events=events).write(directory / HISTORY_FILE)
    return directory / run_keys[-1]


def describe_build(build, prefix=""):
    champion_directories = find_champion_directories(build.project, Settings(registry=RegistrySettings(prefix=prefix)))
    return describe_selections(build.run_index, champion_directories)


def render_text(build, prefix=""):
    """Return the terminal's results on one line."""
    return " ".join(render_results_text(collect_experiment(build.directory), describe_build(build, prefix)).split())


def compute_macro_f1(rows):
    return 100 * f1_score(rows["label"], rows["prediction"], average="macro")


@pytest.fixture
def build(tmp_path):
    return create_build(tmp_path)


def test_every_format_opens_with_challenger_and_explains_test_leader(build):
    report_directory = build.write_report(classes=False)
    [auto_run], [holdout_run] = build.list_runs("auto"), build.list_runs("target-ft")
    holdout_score = compute_macro_f1(holdout_run.read_scored_rows("validation"))
    rows = auto_run.read_scored_rows("validation")
    f1, precision, recall = (
        100 * metric(rows["label"], rows["prediction"]) for metric in (f1_score, precision_score, recall_score)
    )

    for file_name, heading_pattern in [
        ("report.html", "<h2.*?>(.*)<"),
        ("report.md", "## (.*)"),
        ("results.txt", "(.*)"),
    ]:
        content = (report_directory / file_name).read_text()
        assert re.search(heading_pattern, content)[1] == "Challenger for chat: auto"
        text = " ".join(content.split())
        assert "the highest macro-F1 on validation rows" in text
        assert re.search(
            rf"out-of-fold rows: F1 {f1:.1f} \(.+?\), precision {precision:.1f}, recall {recall:.1f}", text
        )
        assert f"target-ft from forum: ahead on 30 shared validation rows, {100 - holdout_score:+.1f} (" in text
        assert "behind on 120 shared test rows" in text
        assert "There is no champion yet." in text
        assert re.search(r"target-ft leads on the test rows in F1 \(100\.0 against .*macro-F1 .* and AUROC", text)
        assert f"only validation rows choose, and there its macro-F1 is {holdout_score:.1f} against 100.0" in text

    table = read_table(report_directory / "tables" / "challenger-chat.csv")
    assert table.loc[["rows", "positives"], "out-of-fold"].tolist() == [70, rows["label"].sum()]
    results = read_table(report_directory / "tables" / "results-forum-to-chat.csv")
    assert (
        results.loc["auto", ["test F1 low", "test F1 high"]].tolist()
        == table.loc["F1", ["test low", "test high"]].tolist()
    )


def test_runner_up_interval_matches_scipy_paired_bootstrap(tmp_path):
    build = SyntheticBuild(tmp_path).add_pair("forum", "chat").add_entry("best", 3).add_entry("other", seeds=[0, 1])
    labels = build.read_test_rows("best")[0]["label"].to_numpy()
    best, other = (np.array([rows["prediction"] for rows in build.read_test_rows(name)]) for name in ("best", "other"))

    def compute_mean_macro_f1(predictions, indices):
        masks = [(predictions[:, indices] == label, labels[indices] == label) for label in (0, 1)]
        return np.mean([2 * (predicted & true).sum(1) / (predicted.sum(1) + true.sum()) for predicted, true in masks])

    def compute_difference(indices):
        return compute_mean_macro_f1(best, indices) - compute_mean_macro_f1(other, indices)

    interval = stats.bootstrap([TEST_INDICES], compute_difference, n_resamples=3000, method="percentile", rng=1)
    _, test_difference = describe_build(build)["chat"].runner_up_differences
    assert test_difference.macro_f1.value == pytest.approx(compute_difference(TEST_INDICES))
    assert test_difference.macro_f1[1:] == pytest.approx(tuple(interval.confidence_interval), abs=0.008)


def test_champion_is_compared_on_shared_rows_with_current_labels(build):
    [champion] = build.list_runs("target-ft")
    champion = champion.copy_to(set_champions(build, "earlier", champion.key, name="team-chat"))
    table = champion.read_scored_rows("test")[:50]
    # The champion has its classes in the other order, and outdated labels.
    table.assign(split="test", label=0, prediction=1 - table["prediction"]).to_csv(
        champion.directory / "probabilities.csv", index=False
    )
    champion.record.replace(labels=LabelSchema(("hate", "ok"), ("hate",))).write(champion.directory / "run.json")

    expected = compute_macro_f1(build.read_test_rows("auto")[0][:50]) - 100
    pattern = rf"against the champion, target-ft [^:]*: behind on 50 shared test rows, {expected:.1f} \("
    assert re.search(pattern, render_text(build, prefix="team-"))
    assert "There is no champion yet." in render_text(build)


def test_champion_that_cannot_be_compared_is_explained(build):
    [challenger] = build.list_runs("auto")
    set_champions(build, challenger.key)
    assert "The challenger is already the champion." in render_text(build)

    directory = set_champions(build, challenger.key, "other")
    assert "The champion (run other) is not compared" in render_text(build)

    champion = challenger.copy_to(directory)
    for changes in ({"labels": LabelSchema(("ham", "spam"))}, {"target": "another-corpus"}):
        champion.record.replace(**changes).write(directory / "run.json")
        assert "no comparison, because the two have different classes or share no" in render_text(build)


def test_class_names_reach_terminal_without_control_characters(tmp_path):
    labels = LabelSchema(("neutral", "insult", "threat\x1b[2J"))
    text = render_text(SyntheticBuild(tmp_path).add_pair("forum", "chat", labels).add_entry("auto", seeds=[0]))
    assert "threat [2J" in text
    assert text.isprintable()


def test_test_leader_that_is_no_candidate_is_explained(tmp_path):
    build = SyntheticBuild(tmp_path).add_pair("forum", "chat").add_entry("auto", 0.2, seeds=[0])
    build.add_entry("collapsed", [None, 9], seeds=[0, 1])
    assert "It was not chosen: its first seed predicted one class" in render_text(build)

    text = render_text(build.add_entry("svm", 9, seeds=[0], family=""))
    assert "It is the only candidate." in text
    assert re.search("svm leads .* It was not chosen: it is not among the candidates of registry.methods", text)


def test_test_leader_that_ties_on_validation_rows_is_explained(tmp_path):
    build = SyntheticBuild(tmp_path).add_pair("forum", "chat")
    for name, margin in [("earlier", 1), ("later", 9)]:
        build.add_entry(name, margin, seeds=[0]).rewrite_predictions(name, "validation", HOLDOUT_INDICES >= 3)
    assert re.search("^Challenger for chat: earlier .* later leads .* the two tie on shared", render_text(build))


def test_multiclass_scores_are_given_by_class(tmp_path):
    labels = LabelSchema(("neutral", "insult", "threat"))
    build = SyntheticBuild(tmp_path).add_pair("forum", "chat", labels).add_entry("auto", seeds=[0])
    table_directory = build.write_report() / "tables"

    [rows] = build.read_test_rows("auto")
    table = read_table(table_directory / "challenger-classes-chat.csv")
    assert table["rows"].to_dict() == dict(zip(labels.names, np.bincount(rows["label"]), strict=True))
    assert (table["F1 low"] < table["F1"]).all() and (table["F1"] < table["F1 high"]).all()
    for title, metric, prefix in [
        ("F1", f1_score, ""),
        ("precision", precision_score, "precision-"),
        ("recall", recall_score, "recall-"),
    ]:
        expected = 100 * metric(rows["label"], rows["prediction"], average=None)
        assert table[title].tolist() == pytest.approx(expected, abs=1e-3)
        entry_scores = read_table(table_directory / f"classes-{prefix}forum-to-chat.csv").filter(regex=r"rows\)$")
        assert entry_scores.loc["auto"].tolist() == pytest.approx(expected, abs=1e-3)
        constant_scores = [100 * metric(rows["label"] == index, [True] * len(rows)) for index in range(3)]
        assert entry_scores.loc["constant"].tolist() == pytest.approx(constant_scores, abs=1e-3)
