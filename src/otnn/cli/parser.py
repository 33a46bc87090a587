"""The commands and their options. Each names its handler as `module.function` in this package."""

from argparse import Action, ArgumentParser, Namespace
from pathlib import Path
from typing import Any, NoReturn

from otnn import __version__

STAGES = ("corpora", "splits", "neighbors", "tune", "train", "report", "register")
_MODEL_HELP = "base, a model or run directory, a registered name (its champion), or a models:/ URI"


class _OneLineErrorParser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See `{self.prog} --help`.\n")


class _SingleColumnAction(Action):
    """Rejects a repeated column option, whose last value would otherwise win silently."""

    def __call__(self, parser: ArgumentParser, namespace: Namespace, value: Any, option: str | None = None) -> None:
        if getattr(namespace, self.dest) is not None:
            cause = ": targets with several labels for each text are not supported" if "label" in self.dest else ""
            parser.error(f"{option} may be given only once{cause}")
        setattr(namespace, self.dest, value)


def build_parser() -> ArgumentParser:
    root = _OneLineErrorParser(
        prog="otnn", description="Train, track and promote classifiers of hateful or offensive comments."
    )
    root.add_argument("--version", action="version", version=f"otnn {__version__}")
    commands = root.add_subparsers(required=True, metavar="COMMAND")
    _add_project_commands(commands)
    _add_training_commands(commands)
    _add_registry_commands(commands)
    _add_model_commands(commands)
    return root


def _add_command(commands: Any, name: str, handler: str, summary: str) -> ArgumentParser:
    command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
    command.set_defaults(handler=handler)
    return command


def _add_set_option(command: ArgumentParser, help_text: str) -> None:
    command.add_argument("--set", dest="assignments", action="append", default=[], metavar="KEY=VALUE", help=help_text)


def _add_reading_options(command: ArgumentParser, *roles: str) -> None:
    command.add_argument("--sheet", metavar="S", help="the sheet of a workbook, if it has several")
    command.add_argument("--encoding", metavar="E", help="the encoding of a text file, such as cp1252")
    for role in roles:
        help_text = f"the column of {role}s, if it is ambiguous"
        command.add_argument(f"--{role}-column", action=_SingleColumnAction, metavar="C", help=help_text)


def _add_label_options(command: ArgumentParser) -> None:
    meanings = {"positive": "a harmful label", "negative": "a harmless label", "ignore": "a label whose rows to drop"}
    for name, meaning in meanings.items():
        command.add_argument(f"--{name}", action="append", default=[], metavar="VALUE", help=f"{meaning}; repeatable")


def _add_project_commands(commands: Any) -> None:
    init = _add_command(commands, "init", "init.run_init", "create a project, or change its preset or settings")
    init.add_argument("directory", nargs="?", type=Path, default=Path(), metavar="DIR")
    init.add_argument("--preset", metavar="NAME", help="own (the default), demo, cpu, gpu, paper, olid or olid-cpu")
    _add_set_option(init, "write a setting into params.yaml")
    init.add_argument("--force", action="store_true", help="apply the entire preset, discarding edited settings")

    data = commands.add_parser("data", help="fetch, add, remove or list corpora")
    actions = data.add_subparsers(required=True, metavar="ACTION")
    fetch = _add_command(
        actions, "fetch", "data.run_fetch", "get built-in corpora, from their publishers or from your copy"
    )
    fetch.add_argument("names", nargs="+", metavar="NAME")
    fetch.add_argument(
        "--from", dest="local_copy", type=Path, metavar="PATH", help="a file, or a directory that contains it"
    )
    add = _add_command(actions, "add", "data.run_add", "add labeled comments from CSV, TSV, Excel, JSON or Parquet")
    add.add_argument("name", metavar="NAME")
    add.add_argument("file", type=Path, metavar="FILE")
    _add_reading_options(add, "text", "label")
    _add_label_options(add)
    add.add_argument(
        "--group-column", action=_SingleColumnAction, metavar="C", help="keep rows with equal values in one split"
    )
    add.add_argument(
        "--keep-column", dest="kept_columns", action="append", default=[], metavar="C", help="store C too; repeatable"
    )
    add.add_argument("--train-only", action="store_true", help="the new rows are no random sample: only train on them")
    update_modes = add.add_mutually_exclusive_group()
    update_modes.add_argument(
        "--append", action="store_true", help="add to the corpus; a repeated text takes the new label"
    )
    update_modes.add_argument("--replace", action="store_true", help="replace the corpus")
    remove = _add_command(actions, "remove", "data.run_remove", "remove a corpus from data/")
    remove.add_argument("name", metavar="NAME")
    _add_command(actions, "list", "data.run_list", "list the corpora")


def _add_training_commands(commands: Any) -> None:
    train = _add_command(commands, "train", "train.run_train", "train one model and log it")
    tune = _add_command(commands, "tune", "tune.run_tune", "search a method's settings with Optuna")
    for command in (train, tune):
        command.add_argument(
            "--source", dest="sources", action="append", default=[], metavar="S", help="transfer from S; repeatable"
        )
        command.add_argument("--target", metavar="T", required=True, help="the corpus to classify")
        command.add_argument("--method", metavar="M", help="a method or an entry; auto if methods lists it, else otnn")
        _add_set_option(command, "change a setting of params.yaml for this command")
    train.add_argument("--seed", type=int, metavar="N", help="by default the first of seeds")
    train.add_argument("--out", type=Path, metavar="DIR", help="the run directory; by default one under runs/")
    tune.add_argument("--trials", type=int, metavar="N", help="the study's total; by default tune.trials")
    tune.add_argument("--workers", type=int, metavar="N", help="local Dask workers")
    tune.add_argument("--scheduler", metavar="ADDRESS", help="a running Dask scheduler")

    report = _add_command(commands, "report", "report.run_report", "write the report of the last `dvc repro` again")
    report.add_argument("--publish", action="store_true", help="also record the scores in results/ and docs/results.md")
    report.add_argument("--as", dest="name", metavar="NAME", help="publish under this name, replacing its record")
    stage = _add_command(commands, "stage", "stage.run_stage", "run one stage of dvc.yaml, as `dvc repro` does")
    stage.add_argument("name", choices=STAGES)


def _add_registry_commands(commands: Any) -> None:
    _add_command(commands, "models", "models.run_models", "list registered versions, aliases, scores and promotions")
    ui = _add_command(commands, "ui", "ui.run_ui", "serve MLflow's UI on this project's runs, with telemetry off")
    ui.add_argument("--port", type=int, default=5000, metavar="N", help="on 127.0.0.1 (5000)")
    promote = _add_command(
        commands, "promote", "registry.run_promote", "make the challenger champion, if it passes the gate"
    )
    rollback = _add_command(commands, "rollback", "registry.run_rollback", "restore the previous champion")
    for command in (promote, rollback):
        command.add_argument("name", metavar="NAME", help="the registered model, named after its target")
    candidates = promote.add_mutually_exclusive_group()
    candidates.add_argument("--version", type=int, metavar="V", help="promote this version instead")
    candidates.add_argument(
        "--run", dest="run_directory", type=Path, metavar="DIR", help="register and promote a run of `otnn train`"
    )
    promote.add_argument("--on", dest="file", type=Path, metavar="FILE", help="labeled comments in place of test rows")
    _add_reading_options(promote, "text", "label")
    _add_label_options(promote)
    for name in ("precision", "recall"):
        promote.add_argument(f"--min-{name}", type=float, metavar="P", help=f"refuse a lower {name}, from 0 to 1")
    promote.add_argument("--force", action="store_true", help="promote despite the gate; this is recorded")

    cache = commands.add_parser("cache", help="free disk space")
    actions = cache.add_subparsers(required=True, metavar="ACTION")
    prune = _add_command(actions, "prune", "cache.run_prune", "delete the cached files that no current run refers to")
    prune.add_argument("--dry-run", action="store_true", help="only print what would be deleted")


def _add_model_commands(commands: Any) -> None:
    predict = _add_command(commands, "predict", "predict.run_predict", "label a file of comments")
    evaluate = _add_command(
        commands, "evaluate", "evaluate.run_evaluate", "score a model on a labeled file or on HateCheck"
    )
    explain = _add_command(commands, "explain", "explain.run_explain", "show the labeled examples nearest to a text")
    for command in (predict, evaluate, explain):
        command.add_argument("model", metavar="MODEL", help=_MODEL_HELP)
    predict.add_argument("file", metavar="FILE", help="comments, or - for standard input")
    predict.add_argument("--out", type=Path, metavar="FILE", help=".csv, .tsv or .jsonl; by default standard output")
    _add_reading_options(predict, "text")
    predict.add_argument(
        "--int8", action="store_true", help="faster 8-bit matrix multiplications, if the model passed the int8 check"
    )
    evaluate.add_argument("file", metavar="FILE", help="labeled comments, or hatecheck")
    _add_reading_options(evaluate, "text", "label")
    _add_label_options(evaluate)
    for command in (predict, evaluate):
        constraints = command.add_mutually_exclusive_group()
        for name in ("precision", "recall"):
            constraints.add_argument(
                f"--{name}", type=float, metavar="P", help=f"use a threshold that meets this {name}"
            )
    explain.add_argument("text", metavar="TEXT")
    explain.add_argument("-k", type=int, default=5, metavar="N", help="examples from each corpus (5)")
