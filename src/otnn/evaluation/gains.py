"""The gain of a reference entry over each other entry, paired over seeds and test rows."""

from typing import NamedTuple

import numpy as np

from otnn.core.bootstrap import RESAMPLE_COUNT, compute_percentile_interval
from otnn.core.estimates import INTERVAL_LEVEL
from otnn.evaluation.experiment import MEAN_OVER_PAIRS, EntryResult, IntervalEstimate, PairedGain, group_by_pair
from otnn.evaluation.significance import RESAMPLED_SCORE_NAMES, resample_scores


class _GainSamples(NamedTuple):
    observed: float
    resampled: np.ndarray


type _GainsByScore = dict[str, _GainSamples]


def compute_paired_gains(entries: list[EntryResult], reference_name: str | None) -> list[PairedGain]:
    """Return the gains of the entry `reference_name`; none if it is not in `entries`.

    An entry that is compared on each of several pairs also gets a gain with the pair `MEAN_OVER_PAIRS`.
    """
    if reference_name is None:
        return []
    entries_by_pair = group_by_pair(entries)
    gains_by_name: dict[str, dict[str, _GainsByScore]] = {}
    for pair, pair_entries in entries_by_pair.items():
        reference = next((entry for entry in pair_entries if entry.name == reference_name), None)
        for entry in pair_entries:
            if reference and _is_comparable(reference, entry):
                gains_by_name.setdefault(entry.name, {})[pair] = _resample_gains(reference, entry)

    paired_gains = []
    for name, gains_by_pair in gains_by_name.items():
        if len(gains_by_pair) == len(entries_by_pair) > 1:
            gains_by_pair[MEAN_OVER_PAIRS] = _average_gains(list(gains_by_pair.values()))
        paired_gains += [
            PairedGain(
                reference_name=reference_name,
                compared_name=name,
                pair=pair,
                f1=_estimate_interval(gains["f1"]),
                macro_f1=_estimate_interval(gains["macro_f1"]),
            )
            for pair, gains in gains_by_pair.items()
        ]
    return paired_gains


def _is_comparable(reference: EntryResult, entry: EntryResult) -> bool:
    if entry is reference or entry.is_constant:
        return False
    return entry.test_rows_hash == reference.test_rows_hash and entry.seeds == reference.seeds


def _resample_gains(reference: EntryResult, compared: EntryResult) -> _GainsByScore:
    """Resample seeds and test rows. Every call draws the same indices, so that pairs can be averaged per resample."""
    seed_count = len(reference.runs)
    seed_indices = np.random.default_rng(1).integers(seed_count, size=(RESAMPLE_COUNT, seed_count))
    gains = {}
    for score_name, samples in resample_scores(reference.run_predictions + compared.run_predictions).items():
        observed = _get_test_scores(reference, score_name) - _get_test_scores(compared, score_name)
        differences = samples[:, :seed_count] - samples[:, seed_count:]
        resampled = np.take_along_axis(differences, seed_indices, axis=1).mean(axis=1)
        gains[score_name] = _GainSamples(float(observed.mean()), resampled)
    return gains


def _get_test_scores(entry: EntryResult, score_name: str) -> np.ndarray:
    return np.array([run.test[score_name] for run in entry.runs])


def _average_gains(pair_gains: list[_GainsByScore]) -> _GainsByScore:
    averages = {}
    for score_name in RESAMPLED_SCORE_NAMES:
        observed, resampled = zip(*(gains[score_name] for gains in pair_gains), strict=True)
        averages[score_name] = _GainSamples(float(np.mean(observed)), np.mean(resampled, axis=0))
    return averages


def _estimate_interval(gain: _GainSamples) -> IntervalEstimate:
    return IntervalEstimate(gain.observed, *compute_percentile_interval(gain.resampled, INTERVAL_LEVEL))
