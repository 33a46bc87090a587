"""The Time section: training seconds per epoch."""

from otnn.evaluation.experiment import EntryResult, Experiment, group_by_pair
from otnn.reporting.document import Section, Statistic, Table, build_section
from otnn.reporting.phrases import format_hardware
from otnn.reporting.tables import PublishedValues, pivot_by_pair


def build_timing_section(experiment: Experiment, citation: str, published_seconds: PublishedValues) -> Section | None:
    """Return the section. `citation` names the table that `published_seconds` are copied from."""
    entries = [entry for entry in experiment.main_entries if any(run.epoch_seconds for run in entry.runs)]
    if not entries:
        return None
    seconds_by_name = pivot_by_pair(entries, _summarize_epoch_seconds, published_seconds)
    table = Table(
        name="timing",
        title="Seconds per epoch",
        columns=["method", *group_by_pair(entries)],
        rows=[[name, *seconds] for name, seconds in seconds_by_name.items()],
        remark=published_seconds.get_caveat(entries),
    )
    introduction = (
        "Training time, including validation and excluding any source stage, scaled from the steps taken to one "
        f"epoch ({citation}). For a method that pairs source and target batches, an epoch is a pass over the larger "
        f"corpus; for any other, a pass over the target. Measured on {format_hardware(entries)}."
    )
    return build_section("Time", introduction, [table])


def _summarize_epoch_seconds(entry: EntryResult) -> Statistic:
    return Statistic.from_samples([run.epoch_seconds for run in entry.runs], scale=1)
