"""otnn's commands against the reference scripts, as complete processes with their imports."""

import sys
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

import pandas as pd

from benchmarks.harness import Contender, Measurement
from benchmarks.in_process import create_untrained_model
from benchmarks.project import LABELED_ROW_COUNT, get_or_create_project, measure_command_seconds, read_project_corpus
from benchmarks.tables import Rows, SingleWorkloadSection, format_ratio, format_throughput
from benchmarks.workload import BATCH_SIZE, Workload
from otnn.corpora.splits import split_target

SCRIPT_COMMAND = (sys.executable, Path(__file__).parents[1] / "reference_script.py")
STEP_COUNT = 60


def write_input_file(workload: Workload, row_count: int) -> Path:
    path = workload.scratch_directory / "comments.csv"
    _, texts = workload.read_texts(row_count // BATCH_SIZE + 1)
    pd.DataFrame({"text": texts[:row_count]}).to_csv(path, index=False)
    return path


def measure_otnn_predict(workload: Workload, row_count: int) -> float:
    create_untrained_model(workload).save(workload.scratch_directory / "model")
    command = ("otnn", "predict", "model", write_input_file(workload, row_count), "--out", "out.csv")
    return row_count / measure_command_seconds(workload, workload.scratch_directory, *command)


def measure_script_predict(workload: Workload, row_count: int) -> float:
    input_path = write_input_file(workload, row_count)
    command = (*SCRIPT_COMMAND, "predict", workload.encoder_directory, workload.device, input_path, "out.csv")
    return row_count / measure_command_seconds(workload, workload.scratch_directory, *command)


def measure_otnn_train(workload: Workload) -> float:
    """Unlike the script, the command also validates ten times, scores the test rows and logs the model."""
    command = ("otnn", "train", "--target", "ethos", "--method", "target-ft", "--set", f"train.max_steps={STEP_COUNT}")
    return BATCH_SIZE * STEP_COUNT / measure_command_seconds(workload, get_or_create_project(workload), *command)


def measure_script_train(workload: Workload) -> float:
    input_path = workload.scratch_directory / "train.csv"
    split_target(read_project_corpus(workload, "ethos"), LABELED_ROW_COUNT, 0).train.to_csv(input_path)
    output_directory = mkdtemp(dir=workload.scratch_directory)
    arguments = (workload.encoder_directory, workload.device, input_path, output_directory, STEP_COUNT)
    seconds = measure_command_seconds(workload, workload.scratch_directory, *SCRIPT_COMMAND, "train", *arguments)
    return BATCH_SIZE * STEP_COUNT / seconds


MEASURE_FUNCTIONS = {
    f"predict, {row_count:,} rows": {
        "otnn": partial(measure_otnn_predict, row_count=row_count),
        "script": partial(measure_script_predict, row_count=row_count),
    }
    for row_count in (500, 10_000)
}
MEASURE_FUNCTIONS[f"train, {STEP_COUNT} steps"] = {"otnn": measure_otnn_train, "script": measure_script_train}


def build_rows(measurements: dict[str, Measurement]) -> Rows:
    rows = [["Command", "otnn, rows/s", "script, rows/s", "otnn / script"]]
    for command_name in MEASURE_FUNCTIONS:
        pair = measurements[f"otnn {command_name}"], measurements[f"script {command_name}"]
        rows.append([command_name, *map(format_throughput, pair), format_ratio(*pair)])
    return rows


CONTENDERS = [
    Contender(f"{program_name} {command_name}", measure)
    for command_name, functions in MEASURE_FUNCTIONS.items()
    for program_name, measure in functions.items()
]
SECTION = SingleWorkloadSection("Commands", CONTENDERS, build_rows)
