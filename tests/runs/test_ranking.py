import numpy as np
from sklearn.metrics import f1_score
from synthetic_runs import SyntheticBuild

VALIDATION_INDICES = np.arange(30)
OUT_OF_FOLD_INDICES = np.arange(70)


def list_ranked_names(build):
    return [candidate.name for candidate in build.run_index.list_candidates("chat")]


def test_candidates_with_same_rows_are_sorted_by_mean_macro_f1(tmp_path):
    build = SyntheticBuild(tmp_path).add_pair("forum", "chat")
    names = ["first", "second", "third", "fourth"]
    for name in names:
        build.add_entry(name, seeds=[0, 1])
    build.add_entry("collapsed", [None, 9], seeds=[0, 1]).add_entry("unlisted", 9, seeds=[0], family="")

    def compute_mean_macro_f1(name):
        tables = [run.read_scored_rows("validation") for run in build.list_runs(name)]
        return np.mean([f1_score(rows["label"], rows["prediction"], average="macro") for rows in tables])

    assert list_ranked_names(build) == sorted(names, key=compute_mean_macro_f1, reverse=True)


def test_each_two_candidates_are_compared_on_shared_rows(tmp_path):
    build = SyntheticBuild(tmp_path).add_pair("forum", "chat")
    for name in ("holdout", "probe", "auto"):
        build.add_entry(name, seeds=[0])
    build.rewrite_predictions("holdout", "validation", VALIDATION_INDICES >= 4)
    # Both beat the holdout run on its 30 rows, and have lower scores than it on all 70. There, auto beats probe.
    build.rewrite_predictions("probe", "validation", OUT_OF_FOLD_INDICES < 40, fold_count=5)
    build.rewrite_predictions("auto", "validation", (OUT_OF_FOLD_INDICES >= 2) & (OUT_OF_FOLD_INDICES < 55), 5)

    assert list_ranked_names(build) == ["auto", "probe", "holdout"]
