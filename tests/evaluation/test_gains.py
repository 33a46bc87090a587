import numpy as np
import pytest
from synthetic_runs import SyntheticBuild, read_table

from otnn.evaluation.measurement import measure_experiment
from otnn.settings.schema import AnalysesSettings


def measure_gains(build, **analyses):
    gains = measure_experiment(build.directory, AnalysesSettings(**analyses)).gains
    return {(gain.compared_name, gain.pair): gain for gain in gains}


def test_mean_gain_averages_pairs_and_has_narrower_interval(tmp_path):
    build = SyntheticBuild(tmp_path)
    expected = []
    for target in ("one", "other"):
        build.add_pair("big", target, test_row_count=400 + len(target)).add_entry("auto", 2.0).add_entry("otnn", 1.0)
        expected.append((build.compute_test_f1("auto").mean() - build.compute_test_f1("otnn").mean()) / 100)

    gains = measure_gains(build)

    mean_gain, pair_gain = gains["otnn", "mean"].f1, gains["otnn", "big-to-one"].f1
    assert (mean_gain.value, pair_gain.value) == pytest.approx((np.mean(expected), expected[0]))
    assert 0 < mean_gain.low < mean_gain.value < mean_gain.high
    assert mean_gain.high - mean_gain.low < pair_gain.high - pair_gain.low
    table = read_table(build.write_report() / "tables" / "gains-f1.csv")
    assert table.loc["otnn", "mean"].endswith(f"{100 * mean_gain.high:+.1f})")


def test_gain_of_identical_predictions_is_zero_in_every_resample(tmp_path):
    build = SyntheticBuild(tmp_path).add_pair("big", "one").add_entry("auto", None).add_entry("otnn", None)
    assert measure_gains(build)["otnn", "big-to-one"].macro_f1 == (0, 0, 0)


def test_gain_interval_includes_zero_when_one_seed_causes_gain(tmp_path):
    build = SyntheticBuild(tmp_path).add_pair("big", "one", test_row_count=3000)
    build.add_entry("auto", [4.0, 0.9, 0.9]).add_entry("otnn", 1.0)
    gain = measure_gains(build)["otnn", "big-to-one"].f1
    assert gain.low < 0 < gain.value


def test_gains_use_reference_setting_and_allow_missing_reference(tmp_path):
    build = SyntheticBuild(tmp_path).add_pair("big", "one").add_entry("seq-ft").add_entry("otnn")
    assert not measure_gains(build)
    assert list(measure_gains(build, reference="otnn")) == [("seq-ft", "big-to-one")]
