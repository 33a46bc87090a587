"""The time of one fine-tuning step of 32 texts.

Each contender has a process. All compile and warm up at the same time, and are then timed one after another.
"""

import logging
import multiprocessing
import sys
import time
import traceback
import warnings
from concurrent.futures import Future, ProcessPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd
import torch
import transformers
from tabulate import tabulate
from torch.profiler import ProfilerActivity, profile

from benchmarks.fine_tuning import create_ceiling_operands
from benchmarks.gpu.contenders import CONTENDERS
from benchmarks.workload import BATCH_SIZE, CORPORA, MAX_LENGTH, read_corpus_texts
from otnn.encoder.device import resolve_device_config

STEP_COUNT = 40
_WARM_UP_PASS_COUNT = 3
_TIMED_PASS_COUNT = 3
_PROFILED_STEP_COUNT = 5
_CEILING_ROW_COUNT = 16384

type Measurement = dict[str, Any]


def measure_steps(encoders: dict[str, Path], corpora_directory: Path, contender_names: list[str]) -> list[Measurement]:
    corpora = {name: _sample_texts(corpora_directory, name) for name in CORPORA}
    tasks = [(encoder_name, contender_name) for encoder_name in encoders for contender_name in contender_names]
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(len(tasks), context) as pool:
        barrier, lock = manager.Barrier(len(tasks)), manager.Lock()
        futures = [
            pool.submit(_measure_contender, contender_name, encoders[encoder_name], corpora, barrier, lock)
            for encoder_name, contender_name in tasks
        ]
        results = [_collect_rows(task, future) for task, future in zip(tasks, futures, strict=True)]
    ceilings = {name: _measure_ceiling(directory) for name, directory in encoders.items()}
    return [
        {"encoder": encoder_name, "contender": contender_name, "ceiling_tokens_per_ms": ceilings[encoder_name]} | row
        for (encoder_name, contender_name), rows in zip(tasks, results, strict=True)
        for row in rows
    ]


def format_step_tables(measurements: list[Measurement]) -> str:
    table = pd.DataFrame(measurements).drop_duplicates(["encoder", "corpus", "contender", "batching"])
    summary_rows = []
    for (encoder_name, corpus_name), rows in table.groupby(["encoder", "corpus"], sort=False):
        otnn_rows, peer_rows = rows[rows["contender"] == "otnn"], rows[~rows["contender"].str.startswith("otnn")]
        if otnn_rows.empty or peer_rows.empty:
            continue
        otnn = otnn_rows.iloc[0]
        summary = {"Encoder": encoder_name, "Corpus": corpus_name, "otnn, ms": f"{otnn['ms']:.2f}"}
        for batching, candidates in peer_rows.groupby("batching", sort=False):
            best = candidates.loc[candidates["ms"].idxmin()]
            summary[f"Best peer, {batching} batches"] = f"{best['ms']:.2f} ({best['contender']})"
            summary[f"Ratio, {batching}"] = f"{best['ms'] / otnn['ms']:.2f}"
        summary["Share of ceiling"] = f"{otnn['tokens_per_step'] / otnn['ms'] / otnn['ceiling_tokens_per_ms']:.0%}"
        summary_rows.append(summary)
    details = table.sort_values(["encoder", "corpus"], kind="stable").drop(columns="ceiling_tokens_per_ms").round(2)
    return "\n\n".join(
        [
            tabulate(details, "keys", "github", showindex=False),
            tabulate(summary_rows, "keys", "github", disable_numparse=True),
        ]
    )


def _collect_rows(task: tuple[str, str], future: Future[list[Measurement]]) -> list[Measurement]:
    """Report a contender that failed, for example to compile, and keep the other contenders' measurements."""
    if error := future.exception():
        print(f"{' with '.join(task)} failed:", *traceback.format_exception(error), file=sys.stderr)
        return []
    return future.result()


def _sample_texts(corpora_directory: Path, corpus_name: str) -> list[str]:
    texts = read_corpus_texts(corpora_directory, corpus_name)
    return texts.sample(STEP_COUNT * BATCH_SIZE, replace=True, random_state=0).tolist()


def _measure_contender(
    name: str, encoder_directory: Path, corpora: dict[str, list[str]], barrier: Any, lock: Any
) -> list[Measurement]:
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    transformers.logging.disable_progress_bar()
    try:
        loop = CONTENDERS[name](encoder_directory)
        workloads = _create_workloads(encoder_directory, corpora, with_sorted=not name.startswith("otnn"))
        for _, texts in workloads:
            loop.run_passes(texts, _WARM_UP_PASS_COUNT, torch.cuda.synchronize)
    finally:
        barrier.wait()
    with lock:
        rows = [description | {"ms": _time_steps(loop, texts)} for description, texts in workloads]
        # Profiling comes last, because it slows later kernel launches in its process.
        for row, (description, texts) in zip(rows, workloads, strict=True):
            if description["batching"] == "random":
                row |= _profile_steps(loop, texts)
    return rows


def _create_workloads(
    encoder_directory: Path, corpora: dict[str, list[str]], with_sorted: bool
) -> list[tuple[Measurement, list[str]]]:
    """Sorting by length saves a padding loop most of its padding, but its batches are no longer random samples."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder_directory)
    workloads = []
    for corpus_name, texts in corpora.items():
        lengths = [len(ids) for ids in tokenizer(texts, truncation=True, max_length=MAX_LENGTH)["input_ids"]]
        description = {"corpus": corpus_name, "tokens_per_step": sum(lengths) / STEP_COUNT}
        workloads.append((description | {"batching": "random"}, texts))
        if with_sorted:
            workloads.append((description | {"batching": "sorted"}, [texts[index] for index in np.argsort(lengths)]))
    return workloads


def _time_steps(loop: Any, texts: list[str]) -> float:
    """Return the median milliseconds per step. The first pass, in which otnn captures its graphs, is not timed."""
    end_times = []

    def record_time() -> None:
        torch.cuda.synchronize()
        end_times.append(time.perf_counter())

    loop.run_passes(texts, 1 + _TIMED_PASS_COUNT, record_time)
    return 1000 * median(np.diff(end_times)) / STEP_COUNT


def _profile_steps(loop: Any, texts: list[str]) -> Measurement:
    """Return the number and the total duration of the GPU kernels of a step, from the second of two short passes."""
    profiler = profile(activities=[ProfilerActivity.CUDA])
    actions = iter([profiler.start, profiler.stop])

    def toggle_profiler() -> None:
        torch.cuda.synchronize()
        next(actions)()

    loop.run_passes(texts[: _PROFILED_STEP_COUNT * BATCH_SIZE], 2, toggle_profiler)
    kernels = [event for event in profiler.events() if event.device_type == torch.autograd.DeviceType.CUDA]
    kernel_ms = sum(kernel.device_time for kernel in kernels) / 1000
    return {"kernels": len(kernels) // _PROFILED_STEP_COUNT, "kernel_ms": kernel_ms / _PROFILED_STEP_COUNT}


def _measure_ceiling(encoder_directory: Path) -> float:
    """Return tokens per millisecond of a step that is only the linear layers' three large matrix multiplications."""
    config = transformers.AutoConfig.from_pretrained(encoder_directory)
    operands = create_ceiling_operands(config, _CEILING_ROW_COUNT, resolve_device_config("cuda"))
    durations = []
    for _ in range(10):
        torch.cuda.synchronize()
        start_time = time.perf_counter()
        for left, right in operands * config.num_hidden_layers:
            torch.mm(left, right)
        torch.cuda.synchronize()
        durations.append(time.perf_counter() - start_time)
    return _CEILING_ROW_COUNT / (1000 * min(durations))
