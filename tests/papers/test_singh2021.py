import re

import pytest
from synthetic_runs import SyntheticBuild, read_table

from otnn.corpora.builtin_readers import OLID, OLID_VIEWS
from otnn.pipeline.publish import publish_results
from otnn.settings.schema import Settings
from otnn.storage.files import read_json


def create_level_build(root_directory, margin):
    build = SyntheticBuild(root_directory)
    for level, (labels, _) in OLID_VIEWS.items():
        build.add_pair("toxcom", level, labels).add_entry("albert-da", margin, seeds=[0])
    return build


def test_report_shows_olid_table_and_cascade(tmp_path):
    build = create_level_build(tmp_path, margin=1.0)
    [level_c_macro_f1] = build.compute_test_f1("albert-da", average="macro")

    report_directory = build.add_pair("toxcom", "olid", OLID).add_entry("cascade", seeds=[0]).write_report()

    table = read_table(report_directory / "tables" / "olid.csv")
    assert table.loc["albert-da", "toxcom-to-olid-c"] == pytest.approx(level_c_macro_f1, abs=1e-3)
    assert table.loc["albert-da"].filter(like="published").tolist() == [82.41, 81.08, 67.90]
    earlier_system = table.loc["Han et al. 2019"].dropna()
    assert earlier_system.tolist() == [68.99, 75.45, 51.49]
    assert all(column.endswith("published") for column in earlier_system.index)
    assert "OTH" in (report_directory / "figures" / "olid-classes-3.svg").read_text()
    assert "cascade" in read_json(report_directory / "metrics.json")["toxcom-to-olid"]


def test_published_page_shows_cascade_and_macro_f1_intervals(tmp_path):
    build = create_level_build(tmp_path, margin=None).add_pair("toxcom", "olid", OLID).add_entry("cascade", seeds=[0])
    [cascade_macro_f1] = build.compute_test_f1("cascade", average="macro")

    publish_results(build.project, Settings(), "olid")

    page = (tmp_path / "docs" / "results" / "olid.md").read_text()
    results, intervals = page.split("**Intervals of test macro-F1**")
    assert re.search(rf"\| cascade +\|[^|]+\| +{cascade_macro_f1:.1f} \(", results)
    low, high = map(float, re.search(r"\| albert-da +\| ([\d.]+) to ([\d.]+)", intervals).groups())
    assert low < 100 / 3 < high < 50  # One predicted class of two balanced ones has F1 = 2/3, so macro-F1 = 1/3.
