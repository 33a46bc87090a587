"""The opening section of each target: which model is the challenger, why, and how certain that is."""

from collections.abc import Mapping

from otnn.core.estimates import INTERVAL_LEVEL, get_interval
from otnn.core.formatting import METRIC_TITLES, format_percent, format_score_summary
from otnn.core.metrics import SCORE_NAMES, Scores
from otnn.evaluation.experiment import EntryResult, Experiment
from otnn.evaluation.selection import PairedDifference, Selection, SplitEstimate
from otnn.reporting.document import Block, Cell, Section, Statistic, Table
from otnn.reporting.phrases import format_data_note, format_difference, format_list
from otnn.reporting.tables import describe_f1, summarize_score
from otnn.runs.directory import Run

_RATE_NAMES = ("f1", "precision", "recall")
_ORDER_REMARK = "The order comes from shared rows, so it can differ from that of these scores."
_MAX_UNFOLDED_CANDIDATES = 8


def build_challenger_sections(
    experiment: Experiment, selections: Mapping[str, Selection | None], with_ranking: bool
) -> list[Section]:
    """Return one section for each target of `selections`. `with_ranking` adds the table of all candidates."""
    sections = []
    for target, selection in selections.items():
        if selection is None:
            reason = "No run of registry.methods finished without collapsing to one class."
            sections.append(Section(f"No challenger for {target}", [reason]))
            continue
        entries = [entry for entry in experiment.main_entries if entry.target == target]
        data_note = format_data_note(experiment, entries)
        blocks: list[Block] = [
            _describe_challenger(selection),
            _describe_rule(selection),
            *_describe_runner_up(selection),
            _describe_champion(selection),
            *_describe_test_leaders(selection, entries),
            _build_estimate_table(selection, data_note),
            *_build_class_tables(selection, data_note),
        ]
        if with_ranking and len(selection.ranking) > 1:
            table = _build_ranking_table(selection, data_note)
            is_folded = len(table.rows) > _MAX_UNFOLDED_CANDIDATES
            blocks.append(Section(f"All {len(table.rows)} candidates", [table], is_folded))
        sections.append(Section(f"Challenger for {target}: {selection.challenger.name}", blocks))
    return sections


def _format_run_name(name: str, run: Run) -> str:
    return f"{name} from {run.record.source}" if run.record.source else name


def _select_headline_split(selection: Selection) -> tuple[str, SplitEstimate]:
    """Return the title and the scores of the split that estimates the challenger best."""
    record = selection.challenger.runs[0].record
    if record.fold_count:
        return record.validation_title, selection.estimates["validation"]
    return "test", selection.estimates["test"]


def _describe_challenger(selection: Selection) -> str:
    run = selection.challenger.runs[0]
    title, estimate = _select_headline_split(selection)
    return (
        f"The challenger is {_format_run_name(selection.challenger.name, run)}, seed {run.record.seed}. "
        f"On {estimate.row_count:,} {title} rows: {format_score_summary(estimate.scores)}."
    )


def _describe_rule(selection: Selection) -> str:
    challenger, candidate_count = selection.challenger, len(selection.ranking)
    if candidate_count == 1:
        return "It is the only candidate."
    averaging = ", averaged over seeds" if len(challenger.runs) > 1 else ""
    rule = f"Rule: the highest macro-F1 on validation rows{averaging}, among {candidate_count} candidates."
    if _has_different_rows(selection):
        rule += " Each two are compared on the rows that they share, and the most wins decide."
    return rule


def _has_different_rows(selection: Selection) -> bool:
    return len({ranked.candidate.row_ids for ranked in selection.ranking}) > 1


def _describe_runner_up(selection: Selection) -> list[str]:
    if len(selection.ranking) == 1:
        return []
    runner_up = selection.ranking[1].candidate
    name = _format_run_name(runner_up.name, runner_up.runs[0])
    return [f"Macro-F1 against the runner-up, {name}: {_describe_differences(selection.runner_up_differences)}."]


def _describe_champion(selection: Selection) -> str:
    if selection.champion_key is None:
        return "There is no champion yet."
    if selection.champion_key == selection.challenger.runs[0].key:
        return "The challenger is already the champion."
    if (run := selection.champion_run) is None:
        return f"The champion (run {selection.champion_key}) is not compared, because promoted/ lacks its predictions."
    name, date = _format_run_name(run.record.name, run), run.record.finished_at.partition("T")[0]
    differences = _describe_differences(selection.champion_differences)
    return f"Macro-F1 against the champion, {name} (trained {date}): {differences}."


def _describe_differences(differences: list[PairedDifference]) -> str:
    if not differences:
        return "no comparison, because the two have different classes or share no validation or test row"
    clauses = []
    for split_name, row_count, macro_f1 in differences:
        outcome = "ahead" if macro_f1.low > 0 else "behind" if macro_f1.high < 0 else "no clear difference"
        clauses.append(f"{outcome} on {row_count:,} shared {split_name} rows, {format_difference(macro_f1)}")
    return "; ".join(clauses)


def _describe_test_leaders(selection: Selection, entries: list[EntryResult]) -> list[str]:
    """Return a paragraph for each other entry that has the highest mean in a test column."""
    challenger_key = selection.challenger.runs[0].key
    challenger_entry = next(entry for entry in entries if entry.runs[0].key == challenger_key)
    rivals = {
        entry.path: entry
        for entry in entries
        if entry.test_rows_hash == challenger_entry.test_rows_hash and not entry.is_constant
    }
    leads_by_path: dict[str, list[str]] = {}
    for score_name in SCORE_NAMES:
        means = {path: round(summarize_score(entry, score_name).mean or 0, 1) for path, entry in rivals.items()}
        best_path, challenger_mean = max(means, key=means.__getitem__), means[challenger_entry.path]
        if means[best_path] > challenger_mean:
            lead = f"{METRIC_TITLES[score_name]} ({means[best_path]} against {challenger_mean})"
            leads_by_path.setdefault(best_path, []).append(lead)
    has_several_sources = len({entry.source for entry in entries}) > 1
    paragraphs = []
    for path, leads in leads_by_path.items():
        entry = rivals[path]
        name = f"{entry.name} from {entry.source}" if has_several_sources else entry.name
        reason = _explain_rejection(selection, entry.runs[0].key)
        paragraphs.append(f"{name} leads on the test rows in {format_list(leads)}. It was not chosen: {reason}.")
    return paragraphs


def _explain_rejection(selection: Selection, run_key: str) -> str:
    challenger = selection.challenger
    for candidate in (ranked.candidate for ranked in selection.ranking):
        if candidate.runs[0].key == run_key:
            score = candidate.score_shared_rows(challenger.row_ids)
            challenger_score = challenger.score_shared_rows(candidate.row_ids)
            if score == challenger_score:
                return "the two tie on shared validation rows, and test rows break no tie"
            comparison = f"{format_percent(score)} against {format_percent(challenger_score)}"
            return f"only validation rows choose, and there its macro-F1 is {comparison}"
    if run_key in selection.collapsed_keys:
        return "its first seed predicted one class for all validation rows"
    return "it is not among the candidates of registry.methods"


def _summarize_estimate(scores: Scores, score_name: str) -> Statistic:
    return Statistic.from_samples([scores[score_name]]).attach_interval(get_interval(scores, score_name))


def _build_estimate_table(selection: Selection, data_note: str) -> Table:
    record = selection.challenger.runs[0].record
    validation, test = selection.estimates["validation"], selection.estimates["test"]
    columns = (validation.scores, test.scores, test.constant_scores)
    rows: list[list[Cell]] = [
        [title, *(_summarize_estimate(scores, name) for scores in columns)] for name, title in METRIC_TITLES.items()
    ]
    rows.append(["rows", validation.row_count, test.row_count, ""])
    if not test.class_scores:
        rows.append(["positives", *(int(scores["positive_count"] or 0) for scores in columns[:2]), ""])
    if record.fold_count:
        caveat = "The out-of-fold column is the estimate to use: it has the most rows."
    else:
        caveat = "The validation rows were used to choose the model, so that column is optimistic."
    return Table(
        name=f"challenger-{selection.target}",
        title=f"The challenger's scores, seed {record.seed}",
        columns=["score", record.validation_title, "test", "constant on test"],
        rows=rows,
        data_note=data_note,
        remark=f"{describe_f1(record.labels.names)} Every interval is a {INTERVAL_LEVEL:.0%} one. {caveat}",
    )


def _build_class_tables(selection: Selection, data_note: str) -> list[Table]:
    """Return one table, or none for a binary target."""
    title, estimate = _select_headline_split(selection)
    rows: list[list[Cell]] = [
        [name, *(_summarize_estimate(scores, rate) for rate in _RATE_NAMES), int(scores["positive_count"] or 0)]
        for name, scores in estimate.class_scores.items()
    ]
    table = Table(
        name=f"challenger-classes-{selection.target}",
        title=f"The challenger's {title} scores by class",
        columns=["class", *(METRIC_TITLES[name] for name in _RATE_NAMES), "rows"],
        rows=rows,
        data_note=data_note,
    )
    return [table] if rows else []


def _build_ranking_table(selection: Selection, data_note: str) -> Table:
    has_several_sources = len({ranked.candidate.source for ranked in selection.ranking}) > 1
    is_binary = not selection.estimates["test"].class_scores
    positive_titles = ["positives"] if is_binary else []
    rows: list[list[Cell]] = []
    for candidate, scores_by_seed, intervals in selection.ranking:
        name = _format_run_name(candidate.name, candidate.runs[0]) if has_several_sources else candidate.name
        row: list[Cell] = [name]
        for score_name in ("macro_f1", *_RATE_NAMES):
            statistic = Statistic.from_samples([scores[score_name] for scores in scores_by_seed])
            row.append(statistic.attach_interval(intervals.get(score_name)))
        positive_cells = [int(scores_by_seed[0]["positive_count"] or 0)] if is_binary else []
        rows.append([*row, len(candidate.row_ids), *positive_cells, candidate.runs[0].record.validation_title])
    return Table(
        name=f"candidates-{selection.target}",
        title="Best first, each on its own validation rows",
        columns=["candidate", "macro-F1", "F1", "precision", "recall", "rows", *positive_titles, "estimate"],
        rows=rows,
        data_note=data_note,
        remark=_ORDER_REMARK if _has_different_rows(selection) else "",
    )
