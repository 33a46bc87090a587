"""The two kinds of section, and their Markdown tables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tabulate import tabulate

from benchmarks.harness import Contender, Measurement, MeasurementStore
from benchmarks.workload import CORPORA, ENCODERS, Workload

type Rows = list[list[str]]
"""The header, then the data rows."""


@dataclass(frozen=True)
class ThroughputSection:
    """One row per workload, with a column for each contender and for each ratio."""

    title: str
    unit: str
    contenders: Sequence[Contender]
    ratios: Sequence[tuple[Contender, Contender]]
    """The numerator and the denominator of each ratio, both among `contenders`."""
    encoder_names: Sequence[str] = tuple(ENCODERS)
    corpus_names: Sequence[str] = tuple(CORPORA)

    def build_table(self, workloads: list[Workload], store: MeasurementStore) -> str:
        contender_names = [contender.name for contender in self.contenders]
        ratio_names = [f"{numerator.name} / {denominator.name}" for numerator, denominator in self.ratios]
        rows = [["Encoder", "Corpus", *contender_names, *ratio_names]]
        for workload in workloads:
            measurements = {
                contender: store.load_or_measure(self.title, workload, contender) for contender in self.contenders
            }
            throughputs = [format_throughput(measurement) for measurement in measurements.values()]
            ratios = [
                format_ratio(measurements[numerator], measurements[denominator])
                for numerator, denominator in self.ratios
            ]
            rows.append([workload.encoder_name, workload.corpus_name, *throughputs, *ratios])
        return f"{self.unit}, and peak memory.\n\n{format_table(rows)}"


def build_value_rows(measurements: dict[str, Measurement]) -> Rows:
    """Return one row for each named value of each measurement."""
    rows = [["Measure", "Value"]]
    for measurement in measurements.values():
        suffix = format_disturbance(measurement)
        rows += [[name, format_number(value) + suffix] for name, value in measurement.value.items()]
    return rows


@dataclass(frozen=True)
class SingleWorkloadSection:
    """A table that `build_rows` lays out from each contender's measurement on one workload."""

    title: str
    contenders: Sequence[Contender]
    build_rows: Callable[[dict[str, Measurement]], Rows] = build_value_rows
    encoder_names: Sequence[str] = ("minilm",)
    corpus_names: Sequence[str] = ("ethos",)

    def build_table(self, workloads: list[Workload], store: MeasurementStore) -> str:
        (workload,) = workloads
        measurements = {
            contender.name: store.load_or_measure(self.title, workload, contender) for contender in self.contenders
        }
        return format_table(self.build_rows(measurements))


def format_table(rows: Rows) -> str:
    return tabulate(rows, headers="firstrow", tablefmt="github", disable_numparse=True)


def format_number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def format_throughput(measurement: Measurement) -> str:
    if measurement.value is None:
        return "n/a"
    return f"{format_number(measurement.value)} ({measurement.peak_megabytes:,} MB){format_disturbance(measurement)}"


def format_ratio(numerator: Measurement, denominator: Measurement) -> str:
    if numerator.value is None or denominator.value is None:
        return "n/a"
    return f"{numerator.value / denominator.value:.2f}{format_disturbance(numerator, denominator)}"


def format_disturbance(*measurements: Measurement) -> str:
    return " (disturbed)" if any(measurement.is_disturbed for measurement in measurements) else ""
