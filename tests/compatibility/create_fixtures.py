"""Create the files in `fixtures/` with the released code. Runs against a checkout of commit 54baff0.

Use that commit's environment (Python 3.11 and its `constraints.txt`):

    CHECKOUT/.venv/bin/python tests/compatibility/create_fixtures.py CHECKOUT

The fixtures stand for files that users already have. If a test fails on them, fix the code: do not create them again
with a later commit. All texts are synthetic or from the bundled demo corpora, and the encoder has random weights.
"""

import argparse
import csv
import json
import os
import random
import shutil
import string
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

RELEASED_COMMIT = "54baff0"
RECORD_FORMAT_COMMITS = {1: "a1e7646", 2: RELEASED_COMMIT}
# MLflow stores absolute paths, so the build directory must not identify a user or a machine.
BUILD_DIRECTORY = Path("/tmp/otnn-fixture")
ENCODER_DIRECTORY = BUILD_DIRECTORY / "encoder"
OUTPUT_DIRECTORY = Path(__file__).resolve().parent / "fixtures"

CLASS_WORDS = {
    "fine": ["lovely", "thanks", "kind"],
    "abuse": ["idiot", "loser", "clown"],
    "spam": ["cheap", "offer", "click"],
    "threat": ["hurt", "punch", "smash"],
    "rude": ["damn", "crap", "bloody"],
}
FILLER_WORDS = [f"w{number}" for number in range(40)]
BINARY_CLASSES = ("fine", "abuse")
THREE_CLASSES = ("fine", "abuse", "spam")
OLID_LABELS = {
    "fine": ("NOT", "NULL", "NULL"),
    "rude": ("OFF", "UNT", "NULL"),
    "abuse": ("OFF", "TIN", "IND"),
    "threat": ("OFF", "TIN", "GRP"),
    "spam": ("OFF", "TIN", "OTH"),
}
# Every class, every cleaning rule, the empty text and a text longer than train.max_length.
INPUT_TEXTS = [
    *(f"{' '.join(words)} w1 {words[0]} w2" for words in CLASS_WORDS.values()),
    "lovely idiot w3 thanks clown",
    "LOSER Clown &amp; IDIOT   w4",
    "@frequent thanks 2024 kind @rare 31337",
    "idiot https://example.com/lovely w5",
    "#lovelythanks #IdiotClown w6",
    "you're kind, don't click \N{POUTING FACE} \N{THUMBS UP SIGN}",
    "sh*t a$$ cr*p loser",
    "na\N{LATIN SMALL LETTER I WITH DIAERESIS}ve unknownword",
    "",
    "thanks w7 " * 80 + "idiot " * 40,
]
RECALL_GOAL = 0.9
TRAINING_SETTINGS = {
    "train.epochs": 8,
    "train.max_steps": 100,
    "train.batch_size": 16,
    "train.learning_rate": 5e-3,
    "train.precision": "fp32",
    "train.device": "cpu",
    "source_stage.learning_rate": 5e-3,
    "ot.k": 20,
}
# Fixture name: method, cleaning style, classes.
MODEL_SPECIFICATIONS = {
    "encoder": ("auto", "standard", BINARY_CLASSES),
    "encoder-three-class": ("target-ft", "albert-paper", THREE_CLASSES),
    "two-branch": ("pretrand", "otnn-paper", BINARY_CLASSES),
    "cross-encoder": ("ce-knn", "none", BINARY_CLASSES),
    "neighbors": ("weighted-knn", "otnn-paper", BINARY_CLASSES),
    "linear": ("probe", "albert-paper", BINARY_CLASSES),
    "linear-words": ("svm", "otnn-paper", BINARY_CLASSES),
    "cnn": ("cnn", "standard", BINARY_CLASSES),
    "constant": ("constant", "standard", BINARY_CLASSES),
}


def generate_rows(row_count, seed, classes=BINARY_CLASSES, noise_rate=0.12):
    """Return (text, label) pairs. A fraction `noise_rate` of the texts has the words of a random class."""
    generator = random.Random(seed)
    rows = []
    for index in range(row_count):
        label = classes[index % len(classes)]
        text_class = generator.choice(classes) if generator.random() < noise_rate else label
        words = generator.choices(CLASS_WORDS[text_class], k=4) + generator.choices(FILLER_WORDS, k=3)
        if generator.random() < 0.1:
            words += ["@frequent", "2024"]  # The otnn-paper cleaning stores frequent handles and numbers.
        generator.shuffle(words)
        rows.append((" ".join(words), label))
    return rows


def write_table(path, rows, delimiter=","):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def get_source_directory(commit):
    return BUILD_DIRECTORY / commit / "src"


def export_source(checkout, commit):
    content = subprocess.run(["git", "archive", commit, "src"], cwd=checkout, check=True, capture_output=True).stdout
    (BUILD_DIRECTORY / commit).mkdir()
    subprocess.run(["tar", "-x"], cwd=BUILD_DIRECTORY / commit, input=content, check=True)


def run_command(directory, *command, commit=RELEASED_COMMIT):
    """Run `command` with the otnn package of `commit`, and return its standard output."""
    environment = os.environ | {"PYTHONPATH": str(get_source_directory(commit))}
    arguments = [str(argument) for argument in command]
    print(f"{directory.name}: {' '.join(arguments[:4])}", flush=True)
    result = subprocess.run(arguments, cwd=directory, env=environment, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"{arguments} exited with status {result.returncode}:\n{result.stdout}{result.stderr}")
    return result.stdout


def create_encoder():
    import torch
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
    from transformers import BertConfig, BertModel, PreTrainedTokenizerFast

    special_tokens = {f"{name}_token": f"[{name.upper()}]" for name in ("pad", "cls", "sep", "unk", "mask")}
    characters = string.ascii_lowercase + string.digits + string.punctuation
    tokens = [*special_tokens.values(), *FILLER_WORDS, *characters, *(f"##{character}" for character in characters)]
    tokens += [word for words in CLASS_WORDS.values() for word in words]
    backend = Tokenizer(models.WordPiece({token: index for index, token in enumerate(tokens)}, unk_token="[UNK]"))
    backend.normalizer = normalizers.BertNormalizer(lowercase=True)
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    backend.post_processor = processors.TemplateProcessing(
        single="[CLS] $A [SEP]", pair="[CLS] $A [SEP] $B:1 [SEP]:1", special_tokens=[("[CLS]", 1), ("[SEP]", 2)]
    )
    input_names = ["input_ids", "token_type_ids", "attention_mask"]
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=backend, model_input_names=input_names, model_max_length=128, **special_tokens
    )
    config = BertConfig(
        vocab_size=len(tokens),
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=128,
    )
    torch.manual_seed(0)
    BertModel(config).save_pretrained(ENCODER_DIRECTORY)
    tokenizer.save_pretrained(ENCODER_DIRECTORY)


def initialize_project(name, commit=RELEASED_COMMIT):
    project = BUILD_DIRECTORY / name
    run_command(BUILD_DIRECTORY, "otnn", "init", name, "--preset", "demo", commit=commit)
    shutil.copytree(ENCODER_DIRECTORY, project / "encoder")
    return project


def configure_project(project, settings, commit=RELEASED_COMMIT):
    values = TRAINING_SETTINGS | {"train.encoder": "encoder", "tune.trials": 0} | settings
    options = [f"--set={key}={json.dumps(value)}" for key, value in values.items()]
    run_command(project, "otnn", "init", *options, commit=commit)


def add_corpus(project, name, rows, *options, commit=RELEASED_COMMIT):
    path = BUILD_DIRECTORY / f"{project.name}-{name}-{len(rows)}.csv"
    write_table(path, [("text", "label"), *rows])
    run_command(project, "otnn", "data", "add", name, path, "--positive", "abuse", *options, commit=commit)


def train_grid(project, commit=RELEASED_COMMIT):
    for stage in ("corpora", "splits", "neighbors", "tune", "train"):
        run_command(project, "otnn", "stage", stage, commit=commit)


def create_models():
    import otnn

    (BUILD_DIRECTORY / "models").mkdir()
    size_settings = {"pretrand.units": 4, "cnn.width": 8, "cnn.filters": 4, "cnn.learning_rate": 0.02, "ce_knn.k": 3}
    for name, (method, cleaning, classes) in MODEL_SPECIFICATIONS.items():
        source = tuple(zip(*generate_rows(120, 1, classes), strict=True))
        texts, labels = zip(*generate_rows(150, 2, classes), strict=True)
        classifier = otnn.TransferClassifier(
            source=source if classes == BINARY_CLASSES else None,
            method=method,
            encoder=str(ENCODER_DIRECTORY),
            positive="abuse" if classes == BINARY_CLASSES else None,
            settings=TRAINING_SETTINGS | size_settings | {"cleaning": cleaning},
        )
        classifier.fit(texts, labels).model_.save(BUILD_DIRECTORY / "models" / name)


def create_cascade():
    """Train on synthetic texts in OLID's file format, the only input that yields a cascade. Return its directory."""
    project = initialize_project("cascade")
    directory = BUILD_DIRECTORY / "synthetic-olid"
    directory.mkdir()
    rows = generate_rows(400, 3, tuple(OLID_LABELS), noise_rate=0.05)
    rows = [(10_000 + index, text, *OLID_LABELS[label]) for index, (text, label) in enumerate(rows)]
    training_rows, test_rows = rows[:350], rows[350:]
    header = ("id", "tweet", "subtask_a", "subtask_b", "subtask_c")
    write_table(directory / "olid-training-v1.0.tsv", [header, *training_rows], "\t")
    write_table(directory / "testset-levela.tsv", [row[:2] for row in (header, *test_rows)], "\t")
    for column, level in enumerate("abc", start=2):
        labels = [(row[0], row[column]) for row in test_rows if row[column] != "NULL"]
        write_table(directory / f"labels-level{level}.csv", labels)
    run_command(project, "otnn", "data", "fetch", "olid", "--from", directory)
    pairs = [{"source": "demo-forum", "target": f"olid-{level}"} for level in "abc"]
    settings = {"pairs": pairs, "methods": ["target-ft"], "registry.methods": ["target-ft"], "cleaning": "albert-paper"}
    configure_project(project, settings)
    train_grid(project)
    (model_directory,) = project.glob("build/runs/*-to-olid/cascade/seed-0/model")
    return model_directory


def create_record(record_format):
    """Publish an experiment with the commit that writes `record_format`. Return its file name and mean test scores."""
    commit = RECORD_FORMAT_COMMITS[record_format]
    project = initialize_project(f"record-{record_format}", commit)
    add_corpus(project, "posts", generate_rows(200, 10 + record_format, noise_rate=0.4), commit=commit)
    entries = [{"name": f"format{record_format}-{method}", "method": method} for method in ("svm", "target-ft")]
    settings = {"pairs": [{"source": "demo-forum", "target": "posts"}], "methods": entries, "seeds": [0, 1]}
    configure_project(project, settings, commit)
    train_grid(project, commit)
    run_command(project, "otnn", "report", "--publish", commit=commit)
    (path,) = project.glob("results/*.jsonl")
    shutil.copy(path, OUTPUT_DIRECTORY)
    scores = read_json(project / "build" / "report" / "metrics.json")["demo-forum-to-posts"]
    return {"file": path.name, "scores": {entry["name"]: scores[entry["name"]] for entry in entries}}


def create_project():
    """Create a project whose champion is version 2, after promotions of versions 3, 2 and 1 and a rollback."""
    project = initialize_project("project")
    add_corpus(project, "forum", generate_rows(200, 4))
    initial_rows = generate_rows(160, 5)
    add_corpus(project, "chat", initial_rows)
    relabelled_row = (initial_rows[0][0], "abuse")
    add_corpus(project, "chat", [*generate_rows(40, 6), relabelled_row], "--append")
    methods = ["otnn", "auto", "target-ft"]
    settings = {
        "pairs": [{"source": "forum", "target": "chat"}],
        "methods": [*methods, "constant"],
        "registry.methods": methods,
        "tune.methods": ["otnn"],
        "tune.trials": 3,
    }
    configure_project(project, settings)
    run_command(project, "dvc", "repro")
    for version in (3, 2, 1):
        run_command(project, "otnn", "promote", "chat", "--version", version)
    run_command(project, "otnn", "rollback", "chat")
    run_command(project, "git", "add", "--all")
    run_command(project, "git", "commit", "--message", "Train on the chat corpus")
    return relabelled_row


def describe_model(reference):
    import otnn

    model = otnn.load(reference, "cpu", "fp32")
    description = {
        "label_names": list(model.labels.names),
        "labels": model.predict(INPUT_TEXTS),
        "probabilities": model.predict_proba(INPUT_TEXTS).tolist(),
    }
    if len(model.labels.names) == 2:
        adjusted_model = model.meeting(recall=RECALL_GOAL)
        adjusted_model.save(BUILD_DIRECTORY / "adjusted")
        description["recall_threshold"] = read_json(BUILD_DIRECTORY / "adjusted" / "otnn.json")["decision"]["threshold"]
        description["recall_labels"] = adjusted_model.predict(INPUT_TEXTS)
    return description


def describe_project(project, relabelled_row):
    import optuna
    import pandas as pd
    from mlflow import MlflowClient

    os.chdir(project)
    registered_model = MlflowClient("sqlite:///mlflow.db").get_registered_model("chat")
    (study_name,) = optuna.get_all_study_names("sqlite:///optuna.db")
    trials = optuna.load_study(study_name=study_name, storage="sqlite:///optuna.db").trials
    rows = pd.read_parquet(project / "build" / "corpora" / "chat" / "rows.parquet")
    return {
        "corpus": {"rows": rows[["id", "text", "label"]].to_numpy().tolist(), "relabelled_text": relabelled_row[0]},
        "study": {
            "name": study_name,
            "trials": [{"state": trial.state.name, "params": trial.params, "value": trial.value} for trial in trials],
        },
        "registry": {
            "aliases": {alias: int(version) for alias, version in registered_model.aliases.items()},
            "history": read_json(project / "promoted" / "chat" / "history.json")["events"],
            "versions": {version: describe_model(f"models:/chat/{version}") for version in "123"},
        },
    }


def normalize_member(member):
    if Path(member.name).name == "__pycache__":
        return None
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def write_archive(name):
    with tarfile.open(OUTPUT_DIRECTORY / f"{name}.tar.xz", "w:xz", preset=9) as archive:
        archive.add(BUILD_DIRECTORY / name, name, filter=normalize_member)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=Path, help=f"a git checkout of {RELEASED_COMMIT}, with its history")
    checkout = parser.parse_args().checkout
    BUILD_DIRECTORY.mkdir()
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    for name in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI", "OTNN_STUDY_STORAGE"):
        os.environ.pop(name, None)
    os.environ.update(HF_HUB_OFFLINE="1", OMP_NUM_THREADS="1", USER="otnn", LOGNAME="otnn")
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for role in ("AUTHOR", "COMMITTER"):
        os.environ.update({f"GIT_{role}_NAME": "otnn tests", f"GIT_{role}_EMAIL": "tests@example.com"})
    for commit in RECORD_FORMAT_COMMITS.values():
        export_source(checkout, commit)
    sys.path.insert(0, str(get_source_directory(RELEASED_COMMIT)))

    create_encoder()
    with ThreadPoolExecutor() as executor:
        project_future = executor.submit(create_project)
        cascade_future = executor.submit(create_cascade)
        record_futures = {number: executor.submit(create_record, number) for number in RECORD_FORMAT_COMMITS}
        create_models()
    shutil.copytree(cascade_future.result(), BUILD_DIRECTORY / "models" / "cascade")
    project = BUILD_DIRECTORY / "project"
    relabelled_row = project_future.result()
    shutil.copytree(project / "build" / "runs" / "forum-to-chat" / "otnn" / "seed-0", BUILD_DIRECTORY / "run")
    for name in ("models", "run", "project"):
        write_archive(name)

    expected = {
        "texts": INPUT_TEXTS,
        "recall_goal": RECALL_GOAL,
        "models": {path.name: describe_model(path) for path in sorted((BUILD_DIRECTORY / "models").iterdir())},
        "run": describe_model(BUILD_DIRECTORY / "run"),
        "records": {number: future.result() for number, future in record_futures.items()},
        **describe_project(project, relabelled_row),
    }
    (OUTPUT_DIRECTORY / "expected.json").write_text(json.dumps(expected, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
