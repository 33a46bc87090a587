"""The neighbors stage: cache each corpus's embeddings, and list each training row's nearest source rows."""

import numpy as np
import pandas as pd

from otnn.pipeline.execution import create_execution_context, create_run_spec
from otnn.pipeline.plan import RunGroup, list_runnable_groups
from otnn.pipeline.splits import load_split
from otnn.project.paths import Project
from otnn.settings.schema import Settings
from otnn.storage.files import write_atomically, write_json

_LISTED_NEIGHBOR_COUNT = 10


def run_stage(project: Project, settings: Settings) -> None:
    groups = list_runnable_groups(project, settings)
    groups_by_search = {search_key: group for group in groups if (search_key := group.neighbor_search_key)}
    with write_atomically(project.build_directory / "neighbors") as output_directory:
        write_json(output_directory / "index.json", list(groups_by_search))  # DVC warns about an empty output.
        for search_key, group in groups_by_search.items():
            table_path = output_directory / f"{search_key}.csv"
            table_path.parent.mkdir(exist_ok=True)
            _build_neighbor_table(project, group).to_csv(table_path, index=False)


def _build_neighbor_table(project: Project, group: RunGroup) -> pd.DataFrame:
    from otnn.runs.train import create_task

    data = load_split(project, group.split_path)
    spec = create_run_spec(project, group, data, seed=0)
    context = create_execution_context(project, group.settings)
    task = create_task(spec, data, context, project.cache.get_scratch_directory("runs", spec.key))

    neighbor_indices = task.neighbors(task.train, task.source, _LISTED_NEIGHBOR_COUNT)
    neighbor_embeddings = task.vectors(task.source)[neighbor_indices]
    cosines = np.einsum("nd,nkd->nk", task.vectors(task.train), neighbor_embeddings)
    source_ids = task.data.source_corpus.rows["id"].to_numpy()[task.source.indices]
    target_ids = data.get_rows("train")["id"].to_numpy()
    return pd.DataFrame(
        {
            "id": np.repeat(target_ids, neighbor_indices.shape[1]),
            "source_id": source_ids[neighbor_indices.ravel()],
            "cosine": cosines.ravel().round(3),
        }
    )
