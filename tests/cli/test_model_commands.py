"""`otnn predict`, `evaluate` and `explain`."""

import csv
import json
import re

import pandas as pd
import pytest
from sklearn.metrics import f1_score
from synthetic_corpora import generate_rows, read_csv, write_labeled_csv

import otnn

TEXTS = ["idiot loser clown", "", "null", "007", '=HYPERLINK("x")', "two\nlines, and\ra return", "lovely " * 9000]


@pytest.fixture(scope="module")
def workspace(template, tmp_path_factory):
    """A shared project whose model `small` has a champion."""
    workspace = template.copy_to(tmp_path_factory.mktemp("trained") / "project")
    workspace.run_stages()
    workspace.get_mlflow_client().set_registered_model_alias("small", "champion", "1")
    return workspace


@pytest.fixture(scope="module")
def model(workspace):
    return otnn.load(workspace.run_index.rank_candidates("small")[0].directory)


def test_predict_preserves_input_rows_and_columns(workspace, model, tmp_path):
    input_rows = [(-index, text, "existing") for index, text in enumerate(TEXTS)]
    input_path = write_labeled_csv(tmp_path / "in.csv", input_rows, ("n", "Comment", "score"))
    summary = workspace.run_otnn("predict", "small", input_path, "--out", tmp_path / "out.csv").stderr
    output = pd.read_csv(tmp_path / "out.csv", dtype=str, keep_default_na=False)
    assert list(output) == ["n", "Comment", "score", "prediction_2", "score_2", "truncated_2"]
    assert output["truncated_2"].tolist() == ["0"] * 6 + ["1"]
    assert output["Comment"].tolist() == [f"'{text}" if text.startswith("=") else text for text in TEXTS]
    assert output["n"].tolist() == [str(-index) for index in range(7)]
    assert set(output["score"]) == {"existing"}
    assert output["prediction_2"].tolist() == model.predict(TEXTS)
    assert output["score_2"].astype(float).tolist() == pytest.approx(model.predict_proba(TEXTS)[:, 1], abs=1e-5)
    flagged_count = model.predict(TEXTS).count("abuse")
    pattern = rf"7 rows.*abuse {flagged_count} \(.*model card \d.*truncated 1 \(14.3%; model card 0.0%\), empty 1"
    assert re.search(pattern, summary)
    assert "in.csv: encoding utf-8, header on line 1, text column 'Comment'" in summary


@pytest.mark.parametrize("suffix", ["tsv", "jsonl", "parquet", "xlsx"])
def test_predict_reads_each_format_and_writes_exact_text_to_json_lines(suffix, workspace, model, tmp_path):
    table = pd.DataFrame({"id": range(4), "text": ["+idiot loser", "", "null", "caf\xe9"]})
    input_path = tmp_path / f"in.{suffix}"
    match suffix:
        case "tsv":
            table.to_csv(input_path, sep="\t", index=False)
        case "jsonl":
            table.to_json(input_path, orient="records", lines=True)
        case "parquet":
            table.to_parquet(input_path)
        case "xlsx":
            table.to_excel(input_path, index=False)
    workspace.run_otnn("predict", "models:/small@challenger", input_path, "--out", tmp_path / "out.jsonl")
    rows = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert [row["text"] for row in rows] == table["text"].tolist()
    assert [row["prediction"] for row in rows] == model.predict(table["text"])


def test_predict_reads_standard_input(workspace):
    output = workspace.run_otnn("predict", "small", "-", stdin=b"idiot loser clown\n\nlovely thanks kind\n").stdout
    rows = list(csv.DictReader(output.splitlines()))
    assert len(rows) == 3
    assert (rows[0]["prediction"], rows[2]["prediction"]) == ("abuse", "fine")


def test_predict_keeps_previous_output_after_late_parse_error(workspace, tmp_path):
    input_path, output_path = tmp_path / "in.csv", tmp_path / "out.csv"
    input_path.write_text("id,text\n" + "1,kind\n" * 5000 + '2,"never closed\n3,kind\n')
    output_path.write_text("previous")
    message = workspace.run_expecting_error("predict", "small", input_path, "--out", output_path)
    assert "5002" in message.replace(",", "")
    assert "input file" in workspace.run_expecting_error("predict", "small", input_path, "--out", input_path)
    assert output_path.read_text() == "previous"
    assert len(list(tmp_path.iterdir())) == 2


def test_predict_recall_constraint_flags_more_rows_than_default(workspace):
    def count_flagged_rows(*options):
        output = workspace.run_otnn("predict", "small", "small.csv", *options).stdout
        return sum(row["prediction"] == "abuse" for row in csv.DictReader(output.splitlines()))

    assert count_flagged_rows("--recall", 0.99) > count_flagged_rows() >= count_flagged_rows("--precision", 0.8) - 20
    assert "No threshold meets" in workspace.run_expecting_error("predict", "small", "small.csv", "--precision", 1)


def test_evaluate_excludes_seen_rows_lists_errors_and_logs_model_version(workspace):
    output = workspace.run_otnn("evaluate", "small", "small.csv").stdout
    test_rows = read_csv(workspace.run_index.rank_candidates("small")[0].directory / "predictions.csv")
    expected_f1 = f1_score(test_rows["label"], test_rows["prediction"], pos_label="abuse")
    assert f"Scored {len(test_rows)} labeled rows; left out {208 - len(test_rows)}" in output
    lower_bound, upper_bound = re.search(rf"F1 +{100 * expected_f1:.1f} +([\d.]+) to ([\d.]+)", output).groups()
    assert float(lower_bound) < 100 * expected_f1 < float(upper_bound)
    assert "most confident errors" in output
    flagged_rates = (test_rows["prediction"] == "abuse").groupby(test_rows["label"]).mean() * 100
    for edit in ("none", "bold letters", "invisible characters"):
        assert re.search(rf"\n{edit} +{flagged_rates['abuse']:.1f} +{flagged_rates['fine']:.1f}\n", output)
    (run,) = [run for run in workspace.search_runs("evaluation") if run.info.run_name.endswith("small.csv")]
    assert run.data.tags["model.version"] == "1"
    assert run.data.metrics["evaluation_f1"] == pytest.approx(expected_f1)


def test_evaluate_names_unknown_labels(workspace, tmp_path):
    input_path = write_labeled_csv(tmp_path / "in.csv", generate_rows(9, 8, ("fine", "spam")))
    assert "'spam' (4)" in workspace.run_expecting_error("evaluate", "small", input_path)


def test_evaluate_applies_label_options_and_votes(workspace, tmp_path):
    rows = generate_rows(30, 8, ("fine", "spam", "abuse"))
    input_path = write_labeled_csv(tmp_path / "in.csv", [*rows, rows[0], (rows[2][0], "fine")])
    output = workspace.run_otnn("evaluate", "small", input_path, "--ignore", "spam").stdout
    assert "Scored 19 labeled rows" in output and "10 rows with an ignored label" in output
    assert "1 repeats of a text merged by majority; 1 tied texts" in output


def test_predictions_return_as_relabeled_or_train_only_rows(workspace, tmp_path):
    project = workspace.copy_to(tmp_path / "project")
    rows = [(f"@bob {text}", label) for text, label in generate_rows(120, 8)]
    project.run_otnn("data", "add", "replies", write_labeled_csv(tmp_path / "a.csv", rows[:100]), "--positive", "abuse")
    workspace.run_otnn("predict", "small", write_labeled_csv(tmp_path / "b.csv", rows), "--out", tmp_path / "c.csv")
    assert "'@bob" in (tmp_path / "c.csv").read_text()
    assert "has otnn's scores" in workspace.run_otnn("evaluate", "small", tmp_path / "c.csv").stderr
    output = project.run_otnn("data", "add", "replies", tmp_path / "c.csv", "--append").stdout
    assert "120 (100 earlier rows replaced)" in output and "the 20 new rows are train-only" in output


def test_hatecheck_is_scored_by_functionality_and_group(workspace, tmp_path):
    cases = [
        ("plain", "idiot loser clown idiot", "hateful", "robots"),
        ("reclaimed", "loser clown idiot loser", "non-hateful", ""),
    ]
    rows = [
        (functionality, index, f"{text} w{index}", label, group)
        for index, (functionality, text, label, group) in enumerate(cases * 10)
    ]
    header = ("functionality", "case_id", "test_case", "label_gold", "target_ident")
    workspace.run_otnn("data", "fetch", "hatecheck", "--from", write_labeled_csv(tmp_path / "cases.csv", rows, header))
    output = workspace.run_otnn("evaluate", "small", "hatecheck").stdout
    assert re.search(r"reclaimed +10 +0.0\nplain +10 +100.0\n\ngroup.*\nrobots +10 +100.0\n", output)

    workspace.set_params({"analyses.hatecheck": True})
    workspace.run_stages("report")
    table = pd.read_csv(workspace.root / "build/report/tables/hatecheck.csv", index_col=0)
    expected_accuracies = {"all hateful": 100, "all non-hateful": 0, "plain": 100, "reclaimed": 0}
    assert table["big-to-small, otnn, seed-0"].to_dict() == expected_accuracies


def test_explain_shows_nearest_training_rows(workspace):
    source_text = next(text for text, label in generate_rows(240, 1, noise=0.15) if label == "abuse")
    output = workspace.run_otnn("explain", "small", source_text, "-k", 3).stdout
    target_section, source_section = output.split("Nearest in ")[1:]
    assert target_section.startswith("small") and len(target_section.strip().splitlines()) == 5
    assert re.search(rf"\n1.00 +abuse +{source_text}\n", source_section)
