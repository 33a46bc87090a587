import numpy as np
import pytest
from synthetic_runs import SyntheticBuild, read_table

LABEL_COUNTS = (300, 700)


@pytest.fixture(scope="module")
def build_and_sloss_f1(tmp_path_factory):
    """A build of two of the paper's pairs, and the mean F1 of `otnn-sloss` on each."""
    build = SyntheticBuild(tmp_path_factory.mktemp("bose"))
    sloss_f1 = []
    for source, target in [("ethos", "vidgen"), ("waseem", "ethos")]:
        build.add_pair(source, target).add_entry("otnn-sloss").add_entry("probe").add_entry("seq-ft")
        sloss_f1.append(build.compute_test_f1("otnn-sloss").mean())
    build.add_entry("knn")
    build.add_entry("ce-knn-k20", role="ce-knn-k", base_name="ce-knn", varied_settings={"ce_knn.k": 20})
    build.add_entry(
        "otnn-sloss-without-label", role="ablation", base_name="otnn-sloss", varied_settings={"ot.without": "label"}
    )
    for count in reversed(LABEL_COUNTS):
        varied_settings = {"split.size": count}
        build.add_entry(
            f"otnn-{count}-labels", count / 300, role="label-count", base_name="otnn", varied_settings=varied_settings
        )
    return build, sloss_f1


@pytest.fixture(scope="module")
def report_directory(build_and_sloss_f1):
    build, _ = build_and_sloss_f1
    return build.write_report(ablation=True, label_counts=LABEL_COUNTS, ce_knn_ks=[20], classes=False)


def test_f1_table_shows_published_values_and_mean_over_pairs(build_and_sloss_f1, report_directory):
    _, sloss_f1 = build_and_sloss_f1
    table = read_table(report_directory / "tables" / "f1.csv")
    assert list(table.index) == ["otnn-sloss", "probe", "seq-ft", "knn", "constant"]
    assert table.loc["otnn-sloss", "mean"] == pytest.approx(np.mean(sloss_f1), abs=1e-3)
    assert table.loc["otnn-sloss"].filter(like="published").tolist() == [73.6, 73.8, 1.6, 73.4, 0.8]
    assert table.loc["probe"].filter(like="published").isna().all()
    assert np.isnan(table.loc["knn", "mean"])
    assert "the encoder, training and data may differ" in (report_directory / "report.md").read_text()


@pytest.mark.parametrize(
    ("table_name", "expected"),
    [
        ("ablation-f1", {"otnn-sloss": 73.4, "otnn-sloss-without-label": 67.8}),
        ("ce-knn-f1", {"seq-ft": 70.2, "ce-knn-k20": 67.4}),
    ],
)
def test_variant_table_shows_published_values(report_directory, table_name, expected):
    table = read_table(report_directory / "tables" / f"{table_name}.csv")
    assert table["waseem-to-ethos published"].dropna().to_dict() == expected


def test_label_count_table_orders_scores_by_count(build_and_sloss_f1, report_directory):
    build, _ = build_and_sloss_f1
    table = read_table(report_directory / "tables" / "label-counts-waseem-to-ethos.csv")
    expected = [build.compute_test_f1(f"otnn-{count}-labels").mean() for count in LABEL_COUNTS]
    assert table.loc["otnn"].filter(regex="labels$").tolist() == pytest.approx(expected, abs=1e-3)
    assert (report_directory / "figures" / "label-counts.svg").exists()


def test_timing_table_converts_published_minutes_to_seconds(report_directory):
    table = read_table(report_directory / "tables" / "timing.csv")
    assert table.loc["otnn-sloss", "waseem-to-ethos published"] == 4.9 * 60
