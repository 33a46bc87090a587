"""HateCheck (Röttger et al. 2021) on each run of a build that kept its model."""

from pathlib import Path

from otnn.corpora.corpus import Corpus
from otnn.errors import OtnnError
from otnn.evaluation.model_evaluation import evaluate_harm_detection
from otnn.inference.model import Model
from otnn.inference.scorer import LoadOptions
from otnn.runs.index import RunIndex


def compute_hatecheck_accuracies(build_directory: Path) -> dict[str, dict[str, float]]:
    """Return the accuracy on each class and each functionality, by the path of each run with a harmful class.

    Raises:
        OtnnError: The `corpora` stage has not stored the test cases.
    """
    corpus_directory = build_directory / "corpora" / "hatecheck"
    if not corpus_directory.is_dir():
        raise OtnnError(f"analyses.hatecheck=true needs the test cases in {corpus_directory}. Run `dvc repro`.")
    suite = Corpus.load(corpus_directory)
    class_names = suite.labels.names
    cases = suite.rows.assign(class_group=[f"all {class_names[label]}" for label in suite.rows["label"]])

    run_index = RunIndex.load(build_directory / "runs")
    accuracies_by_run: dict[str, dict[str, float]] = {}
    for index_entry in run_index.finished:
        run = run_index.get_run(index_entry)
        if index_entry.role != "main" or not run.model_directory or not run.record.labels.harmful:
            continue
        evaluation = evaluate_harm_detection(Model.load(run.model_directory, LoadOptions()), cases, class_names)
        accuracies = accuracies_by_run[index_entry.path] = {}
        for column in ("class_group", "functionality"):
            accuracies |= evaluation.compute_group_accuracies(column)["accuracy"].sort_index().to_dict()
    return accuracies_by_run
