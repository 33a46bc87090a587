"""The corpora stage. It always runs: it validates the project, parses the corpora and writes the stage inputs."""

import logging
import shutil
from collections.abc import Iterable

from otnn.errors import OtnnError
from otnn.pipeline.build_outputs import import_build_outputs
from otnn.pipeline.inputs import plan_splits, write_stage_inputs
from otnn.pipeline.plan import plan_run_groups
from otnn.project.corpora import require_known_corpora
from otnn.project.corpus_cache import get_parsed_corpus_directory
from otnn.project.data_store import fetch_missing_corpora, sync_data_directory
from otnn.project.paths import Project
from otnn.settings.schema import Pair, Settings
from otnn.storage.files import write_atomically

logger = logging.getLogger(__name__)


def run_stage(project: Project, settings: Settings) -> None:
    sync_data_directory(project)
    import_build_outputs(project)  # DVC deletes the outputs of a stage before it reruns that stage.
    test_suites = ["hatecheck"] if settings.analyses.hatecheck else []
    skipped_pairs = _fetch_corpora(project, settings.pairs, test_suites)

    groups = [group for group in plan_run_groups(project, settings) if str(group.pair) not in skipped_pairs]
    split_requests = plan_splits(groups, settings)
    source_names = {request.source for request in split_requests.values() if request.source}
    target_names = {request.target for request in split_requests.values()}
    _copy_parsed_corpora(project, {*source_names, *target_names, *test_suites})
    write_stage_inputs(project, settings, groups, split_requests, skipped_pairs)


def _fetch_corpora(project: Project, pairs: tuple[Pair, ...], test_suites: list[str]) -> dict[str, str]:
    """Fetch the missing corpora. Return, by pair name, the instructions for a corpus that has no download."""
    corpus_names = list(dict.fromkeys(name for pair in pairs for name in pair.corpora))
    require_known_corpora(project, corpus_names)
    instructions = fetch_missing_corpora(project, corpus_names + test_suites)
    skipped_pairs = {str(pair): instructions[name] for pair in pairs for name in pair.corpora if name in instructions}
    if len(skipped_pairs) == len(pairs):
        raise OtnnError(f"No pair can run. {' '.join(instructions.values())}")
    for name, instruction in instructions.items():
        logger.info("Skipping the pairs with %s. %s", name, instruction)
    return skipped_pairs


def _copy_parsed_corpora(project: Project, names: Iterable[str]) -> None:
    with write_atomically(project.build_directory / "corpora") as output_directory:
        for name in names:
            shutil.copytree(get_parsed_corpus_directory(project, name), output_directory / name)
