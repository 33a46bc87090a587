"""The Paired gains section."""

from otnn.core.bootstrap import RESAMPLE_COUNT
from otnn.core.estimates import INTERVAL_LEVEL
from otnn.core.formatting import METRIC_TITLES
from otnn.evaluation.experiment import MEAN_OVER_PAIRS, Experiment, remove_duplicates
from otnn.evaluation.significance import RESAMPLED_SCORE_NAMES
from otnn.reporting.document import Section, Table, build_section
from otnn.reporting.phrases import format_data_note, format_difference


def build_gains_section(experiment: Experiment) -> Section | None:
    if not experiment.gains:
        return None
    reference_name = experiment.gains[0].reference_name
    introduction = (
        f"The score of {reference_name} minus that of each other entry, in points, with a {INTERVAL_LEVEL:.0%} "
        f"interval from {RESAMPLE_COUNT:,} resamples of the seeds and the test rows. Both entries get the same "
        "resample, as do pairs with the same target."
    )
    tables = [_build_gain_table(experiment, reference_name, score_name) for score_name in RESAMPLED_SCORE_NAMES]
    return build_section("Paired gains", introduction, tables)


def _build_gain_table(experiment: Experiment, reference_name: str, score_name: str) -> Table:
    cells = {(gain.compared_name, gain.pair): format_difference(getattr(gain, score_name)) for gain in experiment.gains}
    names = remove_duplicates(name for name, _ in cells)
    pairs = sorted(remove_duplicates(pair for _, pair in cells), key=lambda pair: pair != MEAN_OVER_PAIRS)
    return Table(
        name=f"gains-{score_name}",
        title=f"Gain of {reference_name} in test {METRIC_TITLES[score_name]}",
        columns=["over", *pairs],
        rows=[[name, *(cells.get((name, pair), "-") for pair in pairs)] for name in names],
        data_note=format_data_note(experiment, experiment.main_entries),
    )
