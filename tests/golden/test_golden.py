"""Results in fp32 against the golden values. Cache keys contain versions, so a result must not change without one."""

import json

import pytest
from golden_cases import CASES
from golden_values import find_differences, read_golden, update_golden

from otnn.storage import versions


@pytest.mark.parametrize("name", CASES)
def test_results_match_golden_values(name, tmp_path):
    case, golden = CASES[name], read_golden(name)
    assert case.get_versions() == golden["versions"], "A version changed: run `make golden`."
    differences = find_differences(case.compute_values(tmp_path), golden["values"], case.tolerance)
    assert not differences, f"The results changed: increment one of {list(golden['versions'])}, then run `make golden`."


def test_update_refuses_changed_results_until_the_version_is_incremented(tmp_path, monkeypatch):
    golden = read_golden("splits")
    outdated = golden | {"values": golden["values"] | {"label_mapping": [0, 0, 1]}}
    (tmp_path / "splits.json").write_text(json.dumps(outdated))
    assert "label_mapping" in update_golden("splits", tmp_path)[0]
    assert read_golden("splits", tmp_path) == outdated

    monkeypatch.setattr(versions, "SPLITS_VERSION", versions.SPLITS_VERSION + 1)
    assert update_golden("splits", tmp_path) == []
    updated = read_golden("splits", tmp_path)
    assert updated["values"] == golden["values"]
    assert updated["versions"]["splits"] == golden["versions"]["splits"] + 1
