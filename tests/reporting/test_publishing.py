import json
import re
import shutil
from pathlib import Path

import pytest
from synthetic_runs import CANARY_WORD, SyntheticBuild

from otnn.errors import OtnnError
from otnn.pipeline.publish import publish_results, write_results_pages
from otnn.project.paths import Project
from otnn.settings.schema import AnalysesSettings, Settings
from otnn.storage.hashing import hash_directory_files

CPU_SETTINGS = Settings(preset="cpu")
REPOSITORY_DIRECTORY = Path(__file__).parents[2]


def create_build(root_directory, margin=1.0, max_steps=100):
    shutil.rmtree(root_directory / "build", ignore_errors=True)
    settings = {"train.encoder": str(root_directory / "models" / "tiny-bert"), "train.max_steps": max_steps}
    build = SyntheticBuild(root_directory).add_pair("ethos", "vidgen", note="a copy with 9 rows fewer")
    return build.add_entry("otnn", margin, settings=settings).add_entry("seq-ft", settings=settings)


def read_chapter_page(root_directory, name="cpu"):
    return (root_directory / "docs" / "results" / f"{name}.md").read_text()


def test_publish_records_each_run_without_text_or_paths(tmp_path):
    build = create_build(tmp_path)

    assert publish_results(build.project, CPU_SETTINGS) == tmp_path / "docs" / "results.md"

    [record_path] = (tmp_path / "results").glob("cpu-*.jsonl")
    header, entry, _ = map(json.loads, record_path.read_text().splitlines())
    expected = build.compute_test_f1("otnn")
    assert [run["test"]["f1"] for run in entry["runs"]] == pytest.approx(expected / 100)
    assert (entry["runs"][0]["hardware"]["threads"], entry["runs"][0]["train_seconds"]) == (2, 8.0)
    assert (entry["settings"]["train.encoder"], entry["encoders"]) == ("tiny-bert", {"tiny-bert": "abc123"})
    assert header["splits"][entry["split"]] == build.data.metadata.to_dict()

    page = read_chapter_page(tmp_path)
    assert f"{expected.mean():.1f} ± {expected.std(ddof=1):.1f} (published 73.2 ± 0.7)" in page
    assert "Seeds 0, 1 and 2. Encoder: tiny-bert. Step budget: 100." in page.partition("\n## ")[0]
    assert page.count("a copy with 9 rows fewer") == 1
    for text in (page, record_path.read_text(), (tmp_path / "docs" / "results.md").read_text()):
        assert CANARY_WORD not in text
        assert str(tmp_path) not in text


def test_publish_writes_every_key_of_released_records(tmp_path):
    def read_keys(record_path):
        header, entry, *_ = map(json.loads, record_path.read_text().splitlines())
        objects = {"header": header, "entry": entry, "run": entry["runs"][0]}
        return {(name, key) for name, stored_object in objects.items() for key in stored_object}

    publish_results(create_build(tmp_path).project, Settings(analyses=AnalysesSettings(significance=False)))
    [record_path] = (tmp_path / "results").glob("*.jsonl")
    assert read_keys(record_path) >= read_keys(min((REPOSITORY_DIRECTORY / "results").glob("*.jsonl")))


def test_publish_replaces_rerun_and_adds_other_experiment(tmp_path):
    publish_results(create_build(tmp_path).project, CPU_SETTINGS)
    first_hashes = hash_directory_files(tmp_path / "results")
    publish_results(create_build(tmp_path, margin=2.0).project, CPU_SETTINGS)
    rerun_hashes = hash_directory_files(tmp_path / "results")
    assert rerun_hashes.keys() == first_hashes.keys()
    assert rerun_hashes != first_hashes

    publish_results(create_build(tmp_path, max_steps=50).project, CPU_SETTINGS)

    record_paths = sorted((tmp_path / "results").iterdir())
    page = read_chapter_page(tmp_path)
    assert len(record_paths) == 2
    assert re.findall(r"^## (.*)", page, re.MULTILINE) == [path.stem for path in record_paths]
    assert "Step budget: 100." in page
    assert "Step budget: 50." in page


def test_publish_sanitizes_preset_name(tmp_path):
    publish_results(create_build(tmp_path).project, Settings(preset="../my runs"))
    assert len(list((tmp_path / "results").glob("*my-runs-*.jsonl"))) == 1
    assert len(list((tmp_path / "docs" / "results").glob("*my-runs.md"))) == 1


def test_publish_rejects_project_without_runs(tmp_path):
    with pytest.raises(OtnnError, match="Run `dvc repro` first"):
        publish_results(Project(tmp_path, tmp_path), CPU_SETTINGS)


@pytest.mark.parametrize(
    ("content", "message"),
    [('{"format"', "malformed record"), ("5", "malformed record"), ('{"format": 99}', "Upgrade otnn")],
)
def test_publish_leaves_pages_unchanged_if_record_is_unreadable(tmp_path, content, message):
    publish_results(create_build(tmp_path).project, CPU_SETTINGS)
    expected = hash_directory_files(tmp_path / "docs")
    (tmp_path / "results" / "old-0123abcd.jsonl").write_text(content)
    with pytest.raises(OtnnError, match=message):
        publish_results(create_build(tmp_path, margin=2.0).project, CPU_SETTINGS)
    assert hash_directory_files(tmp_path / "docs") == expected


def test_publish_with_name_replaces_earlier_record_and_keeps_notes(tmp_path):
    publish_results(create_build(tmp_path).project, CPU_SETTINGS)
    publish_results(create_build(tmp_path).project, CPU_SETTINGS, "a-first")
    (tmp_path / "results" / "a-first.md").write_text("## Our `table`\n\nSummary.\n<!-- details -->\nDiscussion.\n")
    (tmp_path / "results" / "z.md").write_text("## Only a note\n")

    overview = publish_results(create_build(tmp_path, max_steps=50).project, CPU_SETTINGS, "a-first").read_text()

    assert [path.name[:4] for path in sorted((tmp_path / "results").glob("*.jsonl"))] == ["a-fi", "cpu-"]
    assert overview.split("\n\n")[2:] == [
        "## Our `table`",
        "Summary.",
        "Tables: [a-first](results/a-first.md).",
        "## cpu",
        "Tables: [cpu](results/cpu.md).",
        "## Only a note\n",
    ]
    page = read_chapter_page(tmp_path, "a-first")
    assert page.index("# Our `table`") < page.index("Discussion.") < page.index("budget: 50")
    assert "budget: 100" not in page
    assert "budget: 100" in read_chapter_page(tmp_path)


def test_publish_deletes_page_of_withdrawn_record_but_no_handwritten_page(tmp_path):
    project = create_build(tmp_path).project
    publish_results(project, CPU_SETTINGS, "withdrawn")
    page_directory = tmp_path / "docs" / "results"
    (page_directory / "handwritten.md").write_text("# Handwritten\n")
    next((tmp_path / "results").glob("withdrawn-*.jsonl")).unlink()

    overview = publish_results(project, CPU_SETTINGS).read_text()

    assert sorted(path.name for path in page_directory.iterdir()) == ["cpu.md", "handwritten.md"]
    assert "withdrawn" not in overview
    with pytest.raises(OtnnError, match=r"handwritten\.md was not generated by otnn"):
        publish_results(project, CPU_SETTINGS, "handwritten")
    assert read_chapter_page(tmp_path, "handwritten") == "# Handwritten\n"


def test_format_1_record_renders_same_page(tmp_path):
    publish_results(create_build(tmp_path).project, CPU_SETTINGS)
    expected = read_chapter_page(tmp_path)
    [record_path] = (tmp_path / "results").glob("*.jsonl")
    header_line, *entry_lines = record_path.read_text().splitlines()
    header = {key: json.loads(header_line)[key] for key in ("splits", "studies", "unfinished")} | {"format": 1}
    record_path.write_text("\n".join([json.dumps(header), *entry_lines]))
    shutil.rmtree(tmp_path / "docs")

    write_results_pages(tmp_path)

    assert read_chapter_page(tmp_path) == expected


@pytest.mark.parametrize("timing", [True, False])
def test_publish_includes_seconds_only_with_timing(tmp_path, timing):
    publish_results(create_build(tmp_path).project, Settings(preset="cpu", analyses=AnalysesSettings(timing=timing)))
    [record_path] = (tmp_path / "results").glob("*.jsonl")
    assert ("Seconds" in read_chapter_page(tmp_path)) == timing
    assert ('"train_seconds":8' in record_path.read_text()) == timing


def test_repository_pages_match_its_records_and_notes(tmp_path):
    shutil.copytree(REPOSITORY_DIRECTORY / "results", tmp_path / "results")
    overview_path = write_results_pages(tmp_path)
    docs_directory = REPOSITORY_DIRECTORY / "docs"
    assert overview_path.read_text() == (docs_directory / "results.md").read_text()
    assert hash_directory_files(tmp_path / "docs" / "results") == hash_directory_files(docs_directory / "results")
