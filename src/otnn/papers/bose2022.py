"""Bose et al. 2022 (OT^NN): its published values, and the report sections that correspond to its analyses."""

from otnn.evaluation.experiment import EntryResult, Experiment, group_by_pair, remove_duplicates
from otnn.evaluation.neighborhoods import NeighborhoodAnalysis
from otnn.papers.published import format_caveat, parse_published_table
from otnn.reporting.document import Section, Table, build_section
from otnn.reporting.sections import label_counts, neighborhoods, timing
from otnn.reporting.tables import PublishedValues, build_score_table

CITATION = "Bose et al. 2022"

_PAIRS = (
    "vidgen-to-waseem",
    "ethos-to-waseem",
    "waseem-to-vidgen",
    "ethos-to-vidgen",
    "vidgen-to-ethos",
    "waseem-to-ethos",
)

# Tables 2, 3 and 5: F1 of the hate class over five seeds.
_F1_TABLE = """
    target-ft                              64.0±2.1  64.0±2.1  68.8±3.2  68.8±3.2  69.6±6.4  69.6±6.4
    seq-ft                                 63.2±2.1  65.0±1.1  67.0±2.2  70.8±3.9  79.8±0.7  70.2±3.1
    mixed-ft                               61.2±2.7  66.6±2.2  69.8±1.6  71.4±3.9  77.6±2.1  71.8±3.5
    knn-ft                                 62.2±1.2  65.6±0.8  69.4±2.3  70.8±1.9  77.2±1.5  70.6±3.4
    knn                                    57.0      60.0      40.0      73.0      77.0      49.0
    weighted-knn                           57.0      60.0      37.0      73.0      77.0      47.0
    ce-knn                                 59.8±1.8  68.4±0.8  65.6±1.6  68.8±3.9  76.8±0.7  67.6±2.8
    pretrand                               59.6±5.1  63.2±2.9  71.0±0.6  72.2±2.0  77.6±2.2  71.4±3.7
    ot                                     65.4±1.5  66.6±1.0  70.0±2.8  71.4±5.2  73.6±3.6  74.6±2.9
    otnn                                   65.6±2.9  67.4±1.6  71.6±1.4  73.2±0.7  73.8±2.3  72.6±3.1
    otnn-preselect                         64.2±1.5  67.0±2.1  71.6±2.7  72.6±1.0  75.4±1.4  73.2±1.9
    otnn-sloss                             62.8±2.2  68.4±0.8  69.2±3.2  73.8±1.6  76.8±1.9  73.4±0.8
    otnn-preselect-sloss                   65.2±1.7  66.6±1.6  70.2±3.7  72.2±1.3  77.2±1.3  74.6±2.5
    otnn-sloss-without-distance            63.8±1.3  65.8±1.7  68.0±0.0  70.0±2.4  76.4±0.8  71.8±2.5
    otnn-sloss-without-label               62.0±2.1  66.4±2.2  67.6±2.7  72.4±1.4  75.2±2.6  67.8±3.9
    otnn-preselect-sloss-without-distance  64.4±1.5  67.6±1.4  67.6±4.3  70.8±2.3  75.6±2.7  74.2±5.6
    otnn-preselect-sloss-without-label     62.2±2.6  63.8±1.5  67.2±5.0  71.8±1.5  74.6±4.1  67.2±5.2
    ce-knn-k10                             59.8±1.8  68.4±0.8  65.6±1.6  68.8±3.9  76.8±0.7  67.6±2.8
    ce-knn-k20                             61.2±1.5  67.6±1.5  64.8±1.6  69.2±3.2  76.8±1.0  67.4±3.3
    ce-knn-k30                             60.3±1.6  68.1±1.0  64.4±1.9  69.9±2.8  76.8±0.5  68.5±1.7
    ce-knn-k40                             61.6±1.6  68.6±1.4  64.6±1.0  70.8±3.5  76.2±1.2  68.2±2.6
    ce-knn-k50                             60.8±2.0  68.8±0.7  62.8±2.6  68.4±4.8  75.8±0.4  68.4±0.5
    """

# Table 6: minutes per epoch.
_EPOCH_MINUTES_TABLE = """
    mixed-ft              17.8  0.4  4.7  0.5  14.0  4.7
    otnn                  18.9  0.4  5.1  0.6  14.2  5.0
    otnn-preselect         3.7  0.3  1.1  0.6   6.5  3.4
    otnn-sloss            18.9  0.4  5.0  0.6  14.5  4.9
    otnn-preselect-sloss  11.7  0.4  3.8  0.6   5.5  3.9
    """

PUBLISHED_F1 = PublishedValues(parse_published_table(_F1_TABLE, _PAIRS), format_caveat(CITATION))
PUBLISHED_EPOCH_SECONDS = PublishedValues(
    parse_published_table(_EPOCH_MINUTES_TABLE, _PAIRS, scale=60),
    f"{format_caveat(CITATION)} That paper used one GTX 1080 Ti, and reports tenths of a minute.",
)


def build_ablation_section(experiment: Experiment) -> Section | None:
    ablated_entries = experiment.select_entries("ablation")
    base_names = remove_duplicates(entry.base_name for entry in ablated_entries)
    base_keys = {(entry.pair, entry.base_name) for entry in ablated_entries}
    base_entries = [entry for entry in experiment.main_entries if (entry.pair, entry.name) in base_keys]
    entries = sorted(base_entries + ablated_entries, key=lambda entry: base_names.index(entry.base_name))
    introduction = (
        "The sloss variants without the embedding-distance term, and without the label-consistency term (Table 3 in "
        f"{CITATION}). The term is removed from the loss only: the transport plan uses both."
    )
    return build_section("Ablation", introduction, _build_score_tables(experiment, "ablation", entries))


def build_ce_knn_section(experiment: Experiment) -> Section | None:
    varied_entries = sorted(experiment.select_entries("ce-knn-k"), key=lambda entry: entry.varied_settings["ce_knn.k"])
    pairs = group_by_pair(varied_entries)
    baselines = [entry for entry in experiment.main_entries if entry.name == "seq-ft" and entry.pair in pairs]
    introduction = f"ce-knn by its number of neighbors (Table 5 in {CITATION})."
    tables = _build_score_tables(experiment, "ce-knn", baselines + varied_entries)
    return build_section("ce-knn by k", introduction, tables)


def build_label_count_section(experiment: Experiment, with_chart: bool) -> Section | None:
    return label_counts.build_label_count_section(experiment, f"Figure 1 in {CITATION}", with_chart)


def build_neighborhood_sections(experiment: Experiment, analyses: list[NeighborhoodAnalysis]) -> list[Section | None]:
    return [
        neighborhoods.build_voting_section(experiment, analyses, f"Figure 2 in {CITATION}"),
        neighborhoods.build_examples_section(experiment, analyses, f"Table 4 in {CITATION}"),
    ]


def build_timing_section(experiment: Experiment) -> Section | None:
    return timing.build_timing_section(experiment, f"Table 6 in {CITATION}", PUBLISHED_EPOCH_SECONDS)


def _build_score_tables(experiment: Experiment, name_prefix: str, entries: list[EntryResult]) -> list[Table]:
    if not entries:
        return []
    return [
        build_score_table(experiment, f"{name_prefix}-f1", entries, "f1", PUBLISHED_F1),
        build_score_table(experiment, f"{name_prefix}-macro-f1", entries, "macro_f1"),
    ]
