"""`otnn data`."""

from pathlib import Path

from otnn.base.record import BASE_NAME
from otnn.cli.tables import print_table
from otnn.corpora.catalog import BUILTIN_CORPORA, DATASETS, get_dataset_name, list_stored_corpora
from otnn.errors import build_unknown_name_error
from otnn.project.corpora import add_corpus_file, load_stored_corpora, remove_corpus
from otnn.project.data_store import fetch_corpus, sync_data_directory
from otnn.project.params_file import write_param_values
from otnn.project.paths import Project
from otnn.settings.params import read_params
from otnn.settings.schema import Settings
from otnn.tabular.options import ReadOptions


def run_fetch(names: list[str], local_copy: Path | None) -> None:
    project = Project.find_current()
    for name in names:
        if name not in BUILTIN_CORPORA:
            advice = "Add your own with `otnn data add NAME FILE`."
            raise build_unknown_name_error("corpus", name, BUILTIN_CORPORA, advice)
    sync_data_directory(project)
    for name in dict.fromkeys(map(get_dataset_name, names)):
        if local_copy is None and (project.data_directory / name).is_dir():
            print(f"{name} is already in data/.")
            continue
        fetch_corpus(project, name, local_copy)
        dataset = DATASETS[name]
        print(f"Fetched {name} ({dataset.credit}; license: {dataset.license}), recorded in data.dvc.")


def run_add(
    name: str,
    file: Path,
    sheet: str | None,
    encoding: str | None,
    text_column: str | None,
    label_column: str | None,
    group_column: str | None,
    kept_columns: list[str],
    positive: list[str],
    negative: list[str],
    ignore: list[str],
    train_only: bool,
    append: bool,
    replace: bool,
) -> None:
    from otnn.corpora.label_sides import LabelSides
    from otnn.corpora.user_corpus import AddOptions

    project = Project.find_current()
    settings = read_params(project.params_path)
    options = AddOptions(
        read_options=ReadOptions(sheet, encoding),
        text_column=text_column,
        label_column=label_column,
        group_column=group_column,
        kept_columns=tuple(kept_columns),
        sides=LabelSides(tuple(positive), tuple(negative), tuple(ignore)),
        is_train_only=train_only,
    )
    summary = add_corpus_file(
        project, name, file, options, split_seed=settings.split.seed, append=append, replace=replace
    )
    print(f"{summary}\nStored in data/{name} and recorded in data.dvc.")

    pairs_yaml = f"[{{source: {BASE_NAME}, target: {name}}}]"
    if any(pair.target == name for pair in settings.pairs):
        print("Next: `dvc repro`.")
    elif settings.preset == "own" and settings.pairs == Settings().pairs:
        # In this preset, the user's first corpus replaces the demo corpus as the target.
        write_param_values(project, {"pairs": [{"source": BASE_NAME, "target": name}]})
        print(f"It is now the target: params.yaml has `pairs: {pairs_yaml}`.\nNext: `dvc repro`.")
    else:
        print(f"To make it the target: otnn init --set 'pairs={pairs_yaml}'")


def run_remove(name: str) -> None:
    project = Project.find_current()
    settings = read_params(project.params_path)
    remove_corpus(project, name)
    print(f"Removed data/{name} and recorded that in data.dvc. DVC's cache and remote keep the rows until `dvc gc`.")
    if any(get_dataset_name(corpus) == name for pair in settings.pairs for corpus in pair.corpora):
        print(f"`pairs` in params.yaml still names {name}. Change it before `dvc repro`.")


def run_list() -> None:
    project = Project.find_current()
    table_rows = []
    for name, corpus in load_stored_corpora(project):
        class_counts = corpus.rows["label"].value_counts()
        classes = [f"{label} {class_counts.get(index, 0):,}" for index, label in enumerate(corpus.labels.names)]
        table_rows.append([name, f"{len(corpus.rows):,}", ", ".join(classes), corpus.note])
    print_table(["corpus", "rows", "classes", "note"], table_rows)

    stored_names = list_stored_corpora(project.data_directory)
    missing_datasets = [dataset for name, dataset in DATASETS.items() if name not in stored_names]
    if names := [dataset.name for dataset in missing_datasets if dataset.is_downloadable]:
        print(f"`otnn data fetch NAME` adds: {', '.join(names)}")
    if names := [dataset.name for dataset in missing_datasets if not dataset.is_downloadable]:
        print(f"`otnn data fetch NAME --from PATH` adds: {', '.join(names)}")
