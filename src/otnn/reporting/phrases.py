"""Phrases that several sections share."""

from collections.abc import Iterable

from otnn.evaluation.experiment import EntryResult, Experiment, IntervalEstimate, remove_duplicates


def format_list(items: Iterable[object]) -> str:
    """Join one or more items as "a, b and c"."""
    *leading, last = map(str, items)
    return f"{', '.join(leading)} and {last}" if leading else last


def format_difference(difference: IntervalEstimate) -> str:
    """Format a difference of scores in points, as "+2.1 (-0.4 to +4.7)"."""
    value, low, high = (f"{100 * number:+z.1f}" for number in difference)
    return f"{value} ({low} to {high})"


def format_data_note(experiment: Experiment, entries: Iterable[EntryResult]) -> str:
    """Return the notes of the corpora that `entries` use, with one sentence for each distinct note."""
    corpora = experiment.corpora
    names_by_note: dict[str, list[str]] = {}
    for name in remove_duplicates(name for entry in entries for name in (entry.source, entry.target)):
        if name in corpora and corpora[name].note:
            names_by_note.setdefault(corpora[name].note, []).append(name)
    return " ".join(f"Data of {format_list(names)}: {note}." for note, names in names_by_note.items())


def format_hardware(entries: Iterable[EntryResult]) -> str:
    machines = (run.hardware for entry in entries for run in entry.runs)
    descriptions = (f"{machine.device} ({machine.precision}, {machine.thread_count} threads)" for machine in machines)
    return format_list(remove_duplicates(descriptions))


def format_unfinished_runs(experiment: Experiment) -> list[str]:
    """Return one line for each distinct reason why runs were skipped or failed."""
    lines = []
    for group in experiment.unfinished:
        entry_count = len(group.entry_names)
        names = format_list(group.entry_names) if entry_count <= 3 else f"{entry_count} methods"
        runs = "1 run" if group.run_count == 1 else f"{group.run_count} runs"
        lines.append(f"{group.status.title()} {runs} of {names} on {format_list(group.pairs)}. {group.reason}".strip())
    return lines


def format_setup(entries: list[EntryResult]) -> str:
    """Describe the seeds, encoders and step budgets of `entries`."""
    seeds = sorted({seed for entry in entries for seed in entry.seeds})
    sentences = [
        f"{'Seeds' if len(seeds) > 1 else 'Seed'} {format_list(seeds)}.",
        _format_setting("Encoder", entries, [_get_encoder_name(entry) for entry in entries]),
        _format_setting("Step budget", entries, [_format_step_budget(entry, "train") for entry in entries]),
        _format_setting(
            "Step budget of a source stage", entries, [_format_step_budget(entry, "source_stage") for entry in entries]
        ),
    ]
    return " ".join(sentence for sentence in sentences if sentence)


def _format_setting(title: str, entries: list[EntryResult], values: list[str]) -> str:
    """State the most frequent non-empty value, then each other value with the entries that use it."""
    names_by_value: dict[str, list[str]] = {}
    for entry, value in zip(entries, values, strict=True):
        if value:
            names_by_value.setdefault(value, []).append(entry.base_name)
    if not names_by_value:
        return ""
    most_frequent, *others = sorted(names_by_value, key=lambda value: -len(names_by_value[value]))
    exceptions = "".join(f"; {value} for {format_list(remove_duplicates(names_by_value[value]))}" for value in others)
    return f"{title}: {most_frequent}{exceptions}."


def _get_encoder_name(entry: EntryResult) -> str:
    return entry.settings.get("train.encoder") or entry.settings.get("neighbors.encoder") or ""


def _format_step_budget(entry: EntryResult, section_name: str) -> str:
    if f"{section_name}.max_steps" not in entry.settings:
        return ""
    max_steps = entry.settings[f"{section_name}.max_steps"]
    return str(max_steps) if max_steps else f"none (epochs: {entry.settings[f'{section_name}.epochs']})"
