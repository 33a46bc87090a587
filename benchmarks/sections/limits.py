"""Latency, start-up time, memory, and the cost of preparing a corpus."""

import resource
import statistics
import subprocess
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.harness import Contender, get_peak_bytes
from benchmarks.in_process import create_untrained_model
from benchmarks.project import ENVIRONMENT, LABELED_ROW_COUNT, get_or_create_project, read_project_corpus, run_command
from benchmarks.tables import SingleWorkloadSection
from benchmarks.workload import Workload
from otnn.core.neighbors import find_nearest_neighbors
from otnn.estimator import TransferClassifier
from otnn.model.classifier import Classifier
from otnn.text.preprocessing import TextPreprocessor


def measure_latency(workload: Workload) -> dict[str, float]:
    model = create_untrained_model(workload)
    warmup_texts, timed_texts = workload.read_texts(4)
    for text in warmup_texts:
        model.predict([text])
    milliseconds = [1000 * workload.measure_seconds(partial(model.predict, [text])) for text in timed_texts]
    workload.timings.clear()  # These intervals are below the resolution of the background load's clock.
    return {
        "One text, median, ms": statistics.median(milliseconds),
        "One text, 95th percentile, ms": float(np.quantile(milliseconds, 0.95)),
    }


def measure_startup(workload: Workload) -> dict[str, float]:
    directory = get_or_create_project(workload)

    def measure_median_seconds(*command: str) -> float:
        run_process = partial(subprocess.run, command, cwd=directory, env=ENVIRONMENT, capture_output=True)
        return statistics.median(workload.measure_seconds(run_process) for _ in range(9))

    return {
        "`otnn --help`, s": measure_median_seconds("otnn", "--help"),
        "A settings error, s": measure_median_seconds("otnn", "train", "--target", "ethos", "--set", "ot.kk=1"),
    }


def measure_preprocessing(workload: Workload) -> dict[str, float]:
    texts = read_project_corpus(workload, "vidgen").rows["text"].tolist()

    def preprocess_texts(style: str) -> None:
        preprocessor = TextPreprocessor.fit(style, texts)
        preprocessor(texts)

    return {
        f"Preprocessing Vidgen, `{style}`, s": workload.measure_seconds(partial(preprocess_texts, style))
        for style in ("standard", "otnn-paper", "albert-paper")
    }


def measure_neighbor_search(workload: Workload) -> dict[str, float]:
    reference_embeddings = np.random.default_rng(0).random((330_000, 768), np.float32)
    query_embeddings = reference_embeddings[:400].copy()
    initial_peak_bytes = get_peak_bytes(resource.getrusage(resource.RUSAGE_SELF))
    seconds = workload.measure_seconds(lambda: find_nearest_neighbors(query_embeddings, reference_embeddings, 500))
    extra_bytes = get_peak_bytes(resource.getrusage(resource.RUSAGE_SELF)) - initial_peak_bytes
    return {
        "500 neighbors of 400 rows among 330,000 vectors of width 768, s": seconds,
        "Its memory beyond the vectors, MB": extra_bytes >> 20,
    }


def measure_predict_memory(workload: Workload) -> dict[str, float]:
    """Use one encoder layer and three words per row, so that a million rows take under a minute."""
    directory = workload.scratch_directory
    model = create_untrained_model(workload)
    transformer = model.scorer.encoder.model
    transformer.encoder.layer = transformer.encoder.layer[:1]
    transformer.config.num_hidden_layers = 1
    replace(model, scorer=Classifier(model.scorer.encoder, 2)).save(directory / "one-layer")
    values = {}
    for row_count in (10_000, 1_000_000):
        with (directory / "rows.csv").open("w") as file:
            file.write("id,text\n")
            file.writelines(f"{number},comment number {number}\n" for number in range(1, row_count + 1))
        peak_megabytes = run_command(directory, "otnn", "predict", "one-layer", "rows.csv", "--out", "out.csv")
        values[f"Peak memory of `otnn predict`, {row_count:,} rows, MB"] = peak_megabytes
    return values


def measure_estimator(workload: Workload) -> dict[str, float]:
    rows = read_project_corpus(workload, "ethos").rows.sample(LABELED_ROW_COUNT, random_state=0)
    classifier = TransferClassifier(settings={"train.device": workload.device})
    seconds = workload.measure_seconds(lambda: classifier.fit(rows["text"], rows["label"]))
    return {f"`TransferClassifier().fit`, {LABELED_ROW_COUNT} Ethos rows, s": seconds}


SECTION = SingleWorkloadSection(
    "Limits",
    [
        Contender("latency", measure_latency, tunes_allocator=True),
        Contender("startup", measure_startup),
        Contender("preprocessing", measure_preprocessing, tunes_allocator=True),
        Contender("neighbor search", measure_neighbor_search, tunes_allocator=True),
        Contender("predict memory", measure_predict_memory),
        Contender("estimator", measure_estimator, tunes_allocator=True),
    ],
)
