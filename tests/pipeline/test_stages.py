"""What the stages train, skip and keep, run in this process."""

import csv
import hashlib
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise

import pandas as pd
import pytest
from synthetic_corpora import CLASS_WORDS, generate_rows, read_csv, write_labeled_csv

from otnn.corpora.catalog import DATASETS
from otnn.pipeline.plan import plan_run_groups
from otnn.project.paths import Project
from otnn.registry.records import HISTORY_FILE, HistoryRecord, PromotionEvent
from otnn.runs.directory import Run
from otnn.runs.jobs import TrainingJob
from otnn.settings.schema import Settings


def list_statuses(workspace):
    return [entry.status for entry in workspace.run_index.entries]


def get_first_run(workspace):
    return workspace.run_index.get_run(workspace.run_index.entries[0])


def read_report_table(workspace, name):
    return pd.read_csv(workspace.root / "build/report/tables" / f"{name}.csv", index_col=0)


def test_train_stage_trains_only_new_seeds_and_methods(workspace):
    assert "Training 2 of 2" in workspace.run_stages("train").stderr
    workspace.set_params({"seeds": [0, 1]})
    assert "Training 2 of 4" in workspace.run_stages("train").stderr
    workspace.set_params({"methods": ["otnn", "target-ft"]})
    assert "Training 2 of 4" in workspace.run_stages("train").stderr

    index = workspace.run_index
    run_paths = {str(path.parent.relative_to(index.directory)) for path in index.directory.rglob("metrics.json")}
    assert run_paths == {f"big-to-small/{name}/seed-{seed}" for name in ("otnn", "target-ft") for seed in (0, 1)}
    paths_with_model = [entry.path for entry in index.entries if index.get_run(entry).model_directory]
    assert paths_with_model == ["big-to-small/otnn/seed-0", "big-to-small/target-ft/seed-0"]
    assert len(workspace.list_cache_entries("vectors")) == 2  # The source and the target's training rows, once each.


def list_names_with_weights(runs):
    return sorted(run.record.name for run in runs if run.model_directory)


def test_any_trained_method_can_win_and_only_two_keep_weights(workspace, monkeypatch):
    entries = [
        {"name": name, "method": "svm", "set": {"cleaning": name}} for name in ("standard", "none", "otnn-paper")
    ]
    workspace.set_params({"methods": [*entries, "probe", "constant"]})
    weight_counts, run_job = [], TrainingJob.run

    def count_weights_and_run(job, context):
        weight_counts.append(len(list_names_with_weights(map(Run, workspace.list_cache_entries("runs")))))
        return run_job(job, context)

    monkeypatch.setattr(TrainingJob, "run", count_weights_and_run)
    workspace.run_stages("train")

    index = workspace.run_index
    runs = [index.get_run(entry) for entry in index.finished if entry.name != "constant"]
    ranked_names = [run.record.name for run in sorted(runs, key=lambda run: -run.metrics.validation["macro_f1"])]
    assert index.rank_candidates("small")[0].record.name == ranked_names[0]
    assert list_names_with_weights(runs) == sorted(ranked_names[:2])
    assert weight_counts == [0, 1, 2, 2, 2]

    remaining_methods = [entry for entry in entries if entry["name"] != ranked_names[0]]
    workspace.set_params({"methods": remaining_methods + ([] if ranked_names[0] == "probe" else ["probe"])})
    assert "Training 1 of the best runs again" in workspace.run_stages("train").stderr
    index = workspace.run_index
    assert list_names_with_weights(map(index.get_run, index.finished)) == sorted(ranked_names[1:3])


@pytest.mark.parametrize(
    ("source", "texts", "expected"), [("big", False, ""), ("big", True, "ce-knn"), ("demo-forum", False, "ce-knn")]
)
def test_model_with_private_texts_is_no_default_candidate(tmp_path, source, texts, expected):
    pairs = [{"source": source, "target": "small"}]
    settings = Settings(pairs=pairs, methods=["ce-knn"], registry={"texts": texts})
    assert [group.family for group in plan_run_groups(Project(tmp_path, tmp_path), settings)] == [expected]


def test_train_stage_reuses_build_outputs_after_cache_deletion(workspace):
    workspace.run_stages("train")
    shutil.rmtree(workspace.project.cache.root)
    workspace.set_params({"methods": ["otnn", "constant", "svm"]})
    assert "Training 1 of 3" in workspace.run_stages("train").stderr


def test_splits_stage_removes_and_counts_held_out_texts_in_source(workspace):
    target_rows = read_csv(workspace.root / "small.csv")
    leaked_rows = zip(target_rows["text"].str.upper(), target_rows["label"], strict=True)
    source_path = write_labeled_csv(workspace.root / "leaky.csv", [*generate_rows(100, 1), *leaked_rows])
    workspace.run_otnn("data", "add", "big", source_path, "--positive", "abuse", "--replace")
    result = workspace.run_stages("train")

    metadata = get_first_run(workspace).record.data
    target_counts, source_counts = metadata.target.row_counts, metadata.source.row_counts
    assert source_counts["held-out"] == target_counts["validation"] + target_counts["test"]
    assert source_counts["train"] == 100 + target_counts["train"]
    assert f"{source_counts['held-out']} source rows" in result.stderr


def test_train_stage_continues_after_skipped_and_failed_runs(workspace):
    target_path = write_labeled_csv(workspace.root / "three.csv", generate_rows(150, 4, tuple(CLASS_WORDS)))
    workspace.run_otnn("data", "add", "three", target_path)
    diverging_entry = {"name": "diverging", "method": "target-ft", "set": {"train.learning_rate": 1e30}}
    pairs = [{"source": source, "target": "three"} for source in ("big", "waseem")]
    workspace.set_params({"pairs": pairs, "methods": ["otnn", diverging_entry, "seq-ft"]})
    output = " ".join(workspace.run_stages().stdout.split())
    assert list_statuses(workspace) == ["skipped", "failed", "finished", *["skipped"] * 3]
    for reason in ("do not match", "diverged", "otnn data fetch waseem --from PATH"):
        assert reason in output


def test_register_stage_rejects_collapsed_run(workspace):
    workspace.set_params({"methods": [{"name": "one-class", "method": "constant"}], "registry.methods": ["one-class"]})
    assert "every candidate collapsed" in workspace.run_stages().stdout
    assert get_first_run(workspace).record.is_collapsed
    assert not workspace.get_mlflow_client().search_registered_models()


def test_new_champion_changes_inputs_of_report_stage_only(workspace):
    def read_stage_inputs():
        workspace.run_stages("corpora")
        return {path.name: path.read_text() for path in (workspace.root / "build" / "inputs").iterdir()}

    workspace.set_params({"methods": ["svm"]})
    workspace.run_stages("train")
    champion_directory = workspace.project.promoted_directory / "small" / "earlier-run"
    inputs = [read_stage_inputs()]
    event = PromotionEvent(timestamp="1", action="promote", run_key="earlier-run", version_number=1, note="")
    HistoryRecord(format=1, events=[event]).write(champion_directory.with_name(HISTORY_FILE))
    inputs.append(read_stage_inputs())
    get_first_run(workspace).copy_to(champion_directory)
    inputs.append(read_stage_inputs())

    for before, after in pairwise(inputs):
        assert [name for name in after if after[name] != before[name]] == ["report.json"]


def test_analyses_add_runs_whose_scores_reach_report_tables(workspace):
    workspace.set_params(
        {
            "methods": ["otnn", "seq-ft"],
            "train.epochs": 1,
            "analyses.ablation": True,
            "analyses.voting": True,
            "analyses.label_counts": [40, 80, 9000],
            "analyses.label_count_methods": ["otnn"],
            "analyses.ce_knn_ks": [2, 3],
        }
    )
    workspace.run_stages("report")
    index = workspace.run_index
    runs = {entry.name: index.get_run(entry) for entry in index.finished}
    assert [entry.name for entry in index.entries if entry.status == "skipped"] == ["otnn-9000-labels"]
    assert runs["otnn-sloss-without-label"].read_history()["label_loss"].eq(0).all()
    assert runs["otnn-preselect-sloss-without-distance"].read_history()["label_loss"].gt(0).all()
    assert runs["otnn-40-labels"].record.data.target.row_counts["train"] == 32
    assert runs["otnn-40-labels"].read_scored_rows("test")["id"].equals(runs["otnn"].read_scored_rows("test")["id"])
    assert runs["ce-knn-k3"].settings["ce_knn.k"] == 3

    def get_expected_f1(name):
        return pytest.approx(100 * runs[name].metrics.test["f1"], abs=0.01)

    ablation_names = [
        base_name + suffix
        for base_name in ("otnn-sloss", "otnn-preselect-sloss")
        for suffix in ("", "-without-distance", "-without-label")
    ]
    names_by_table = {"ablation-f1": ablation_names, "ce-knn-f1": ["seq-ft", "ce-knn-k2", "ce-knn-k3"]}
    for table_name, names in names_by_table.items():
        scores = read_report_table(workspace, table_name)["big-to-small"].drop("constant")
        assert scores.to_dict() == {name: get_expected_f1(name) for name in names}

    label_count_scores = read_report_table(workspace, "label-counts-big-to-small").loc["otnn"]
    for label_count in (40, 80):
        assert label_count_scores[f"{label_count} labels"] == get_expected_f1(f"otnn-{label_count}-labels")

    epoch_seconds = read_report_table(workspace, "timing").loc["otnn", "big-to-small"]
    assert epoch_seconds == pytest.approx(runs["otnn"].metrics.epoch_seconds, abs=0.01)

    def count_correct_rows(name):
        rows = runs[name].read_scored_rows("test")
        return rows["label"].eq(rows["prediction"]).sum()

    gain = count_correct_rows("otnn") - count_correct_rows("seq-ft")
    assert read_report_table(workspace, "mcnemar-big-to-small").loc["otnn", "seed 0"].endswith(f"({gain:+})")

    votes = read_report_table(workspace, "voting-big-to-small-otnn")[["sentence F1", "learned F1"]]
    constant_f1 = 100 * runs["otnn"].metrics.constant["test"]["f1"]
    assert votes.loc["constant"].tolist() == pytest.approx([constant_f1] * 2, abs=0.01)
    assert (votes.drop("constant").max() > constant_f1).all()


def write_olid_files(directory):
    """Write synthetic tweets in OLID's file layout, with one keyword for each joint class."""
    keywords = {"NOT": "lovely", "UNT": "cheap", "IND": "idiot", "GRP": "clown", "OTH": "click"}
    untargeted_labels = {"NOT": ("NOT", "NULL", "NULL"), "UNT": ("OFF", "UNT", "NULL")}
    tweets = []
    for index, joint_class in enumerate(list(keywords) * 100):
        keyword = keywords[joint_class]
        level_labels = untargeted_labels.get(joint_class, ("OFF", "TIN", joint_class))
        tweets.append((index, f"{keyword} {keyword} w{index % 40} w{index // 40}", *level_labels))
    training_rows, test_rows = tweets[:450], tweets[450:]
    rows_by_file = {
        "olid-training-v1.0.tsv": [("id", "tweet", "subtask_a", "subtask_b", "subtask_c"), *training_rows],
        "testset-levela.tsv": [("id", "tweet"), *(row[:2] for row in test_rows)],
    }
    for column, level in enumerate("abc", start=2):
        rows_by_file[f"labels-level{level}.csv"] = [(row[0], row[column]) for row in test_rows if row[column] != "NULL"]
    directory.mkdir()
    for name, rows in rows_by_file.items():
        with (directory / name).open("w", newline="") as file:
            csv.writer(file, delimiter="\t" if name.endswith("tsv") else ",").writerows(rows)
    return directory


def test_olid_levels_are_registered_as_one_cascade(workspace):
    workspace.run_otnn("data", "fetch", "olid", "--from", write_olid_files(workspace.root / "olid"))
    pairs = [{"source": "demo-forum", "target": f"olid-{level}"} for level in "abc"]
    workspace.set_params({"pairs": pairs, "methods": ["albert-da"], "source_stage.max_steps": 3, "train.epochs": 6})
    workspace.run_stages()
    assert len(workspace.list_cache_entries("stages")) == 1
    assert workspace.run_index.rank_candidates("olid")[0].metrics.test["macro_f1"] > 0.9
    texts = b"lovely lovely w1 w2\ncheap cheap w1 w2\nclown clown w1 w2\n"
    output = workspace.run_otnn("predict", "models:/olid@challenger", "-", stdin=texts).stdout
    assert [row["prediction"] for row in csv.DictReader(output.splitlines())] == ["NOT", "OFF/UNT", "OFF/TIN/GRP"]


def test_corpora_stage_explains_how_to_get_unavailable_corpus(workspace):
    workspace.set_params({"pairs": [{"source": "ethos", "target": "small"}]})
    assert "--from" in workspace.run_expecting_error("stage", "corpora")
    workspace.set_params({"pairs": [{"source": "toxcom", "target": "small"}]})
    assert "Kaggle" in workspace.run_expecting_error("stage", "corpora")
    assert not (workspace.root / "data" / "ethos").exists()


def test_corpora_stage_downloads_missing_corpus(workspace, tmp_path, monkeypatch):
    (ethos_file,) = DATASETS["ethos"].files
    lines = [f"{text};{int(label == 'abuse')}\n" for text, label in generate_rows(60, 3)]
    content = "".join(["comment;isHate\n", *lines]).encode()
    mirrored_path = tmp_path / "mirror" / ethos_file.url_path
    mirrored_path.parent.mkdir(parents=True)
    mirrored_path.write_bytes(content)
    monkeypatch.setitem(vars(ethos_file), "sha256", hashlib.sha256(content).hexdigest())
    workspace.set_params({"pairs": [{"source": "ethos", "target": "small"}]})

    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "mirror")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        result = workspace.run_stages("splits", OTNN_CORPUS_MIRROR=f"http://127.0.0.1:{server.server_port}/")
        server.shutdown()
    assert "Fetched ethos." in result.stderr and "and 60 of the source" in result.stderr
    assert (workspace.root / "data/ethos" / ethos_file.name).read_bytes() == content
    assert "Fetched" not in workspace.run_stages("corpora").stderr  # It also checks that data.dvc records the file.


def test_merged_sources_work_in_stages_and_commands(workspace):
    other_path = write_labeled_csv(workspace.root / "other.csv", generate_rows(90, 7, ("fine", "spam")))
    workspace.run_otnn("data", "add", "other", other_path, "--positive", "spam")
    workspace.set_params({"pairs": [{"source": ["big", "other"], "target": "small"}], "methods": ["auto", "otnn"]})
    assert "(auto)" in workspace.run_stages().stdout
    assert list_statuses(workspace) == ["finished"] * 2
    assert len(workspace.list_cache_entries("stages")) == 2

    workspace.run_otnn("train", "--source", "big", "--source", "other", "--target", "small", "--out", "run")
    run = Run(workspace.root / "run")
    assert run.key == get_first_run(workspace).key
    assert run.record.data.source.row_counts == {"train": 330}
    assert "other/spam" in workspace.run_otnn("explain", "run", "cheap offer click cheap w1", "-k", 400).stdout
    message = workspace.run_expecting_error("train", "--source", "big+small", "--target", "small")
    assert "other than the target" in message
    assert "small/auto/seed-0" in workspace.run_otnn("train", "--target", "small").stdout
