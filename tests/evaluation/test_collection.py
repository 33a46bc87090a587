import numpy as np
import pandas as pd
from sklearn.metrics import confusion_matrix
from synthetic_runs import SyntheticBuild

from otnn.evaluation.classes import compute_mean_confusion_matrix
from otnn.evaluation.collection import collect_experiment


def test_collect_experiment_flags_collapse_on_test_rows_except_for_constant(tmp_path):
    build = SyntheticBuild(tmp_path).add_pair("a", "b")
    build.add_entry("svm", seeds=[0]).add_entry("constant", None, seeds=[0])
    path = build.run_index.get_run(build.run_index.entries[0]).directory / "probabilities.csv"
    table = pd.read_csv(path)
    table.loc[table["split"] == "test", "prediction"] = 0
    table.to_csv(path, index=False)

    entries = collect_experiment(build.directory).entries

    assert [entry.runs[0].is_collapsed for entry in entries] == [True, False]


def test_mean_confusion_matrix_matches_scikit_learn(tmp_path):
    build = SyntheticBuild(tmp_path).add_pair("a", "b").add_entry("otnn")
    matrices = [confusion_matrix(rows["label"], rows["prediction"]) for rows in build.read_test_rows("otnn")]
    [entry] = collect_experiment(build.directory).entries
    np.testing.assert_allclose(compute_mean_confusion_matrix(entry), np.mean(matrices, axis=0))
