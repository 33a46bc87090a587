"""The tutorial's commands, with otnn installed from a wheel, outside the checkout."""

import json
import os
import re
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path

import pandas as pd
import pytest
from synthetic_corpora import FAST_SETTINGS, generate_rows, read_csv, write_labeled_csv
from workspace import Workspace

REPOSITORY_ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def wheel_environment(tmp_path_factory):
    """The environment variables that select a venv with otnn from a wheel, and this interpreter's libraries."""
    workspace = Workspace(tmp_path_factory.mktemp("installed"))
    source_directory = workspace.root / "source"
    shutil.copytree(REPOSITORY_ROOT / "src", source_directory / "src", ignore=shutil.ignore_patterns("*.egg-info"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(REPOSITORY_ROOT / name, source_directory)
    pip = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")
    workspace.run_command(*pip, "wheel", "--no-deps", "--no-index", "--no-build-isolation", "./source")
    (wheel_path,) = workspace.root.glob("*.whl")
    workspace.run_command(sys.executable, "-m", "venv", "--without-pip", "venv")
    workspace.run_command(*pip, "--python", "venv", "install", "--no-deps", "--no-index", wheel_path, PYTHONPATH="")
    shutil.rmtree(source_directory)
    (site_directory,) = workspace.root.glob("venv/lib/*/site-packages")
    (site_directory / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    environment = {"PATH": f"{workspace.root / 'venv/bin'}{os.pathsep}{os.environ['PATH']}", "PYTHONPATH": ""}
    package_path = workspace.run_command("python", "-c", "import otnn; print(otnn.__file__)", **environment).stdout
    assert package_path.startswith(str(site_directory))
    return environment


def generate_imbalanced_rows(row_count, seed):
    """Return rows with 5% positives, whose label has the case and spacing of a real spreadsheet."""
    rows = generate_rows(row_count, seed, shares=(19, 1))
    return [(text, "Abusive " if label == "abuse" else "fine") for text, label in rows]


def write_tutorial_files(directory):
    header = ["Comment", "Verdict"]
    pd.DataFrame(generate_imbalanced_rows(500, 1), columns=header).to_excel(directory / "comments.xlsx", index=False)
    write_labeled_csv(directory / "more.csv", generate_imbalanced_rows(100, 2), header)
    unlabeled_rows = [["idiot loser clown idiot w1 w2"], ["lovely thanks kind kind w1 w2"]]
    write_labeled_csv(directory / "new.csv", unlabeled_rows, ["text"])
    split_names = ["train"] * 260 + ["dev", "test"] * 20
    vidgen_rows = [
        (text, "hate" if label == "abuse" else "nothate", split_name)
        for (text, label), split_name in zip(generate_rows(300, 3, shares=(1, 1)), split_names, strict=True)
    ]
    write_labeled_csv(directory / "vidgen.csv", vidgen_rows, ("text", "label", "split"))


def test_tutorial_runs_with_five_percent_positives(wheel_environment, encoder, tmp_path):
    write_tutorial_files(tmp_path)
    tutorial = (REPOSITORY_ROOT / "docs" / "tutorial.md").read_text()
    script = "".join(re.findall(r"```sh\n(.*?)```", tutorial, re.DOTALL))
    settings = FAST_SETTINGS | {"train.encoder": str(encoder), "tune.trials": 1}
    options = [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]
    # The tiny encoder is not that of the packaged base model, so the source is vidgen.
    setup = f"otnn init {shlex.join(options)}\notnn data fetch vidgen --from ../vidgen.csv\n"
    script = script.replace("cd moderation\n", f"cd moderation\n{setup}")
    output = Workspace(tmp_path).run_command("bash", "-ec", script, **wheel_environment).stdout

    workspace = Workspace(tmp_path / "moderation")
    assert output.count("is now the champion") == 2 and "90% interval" in output
    assert read_csv(workspace.root / "scored.csv")["prediction"].tolist() == ["Abusive", "fine"]
    committed_paths = workspace.run_command("git", "ls-files").stdout.split()
    assert "dvc.lock" in committed_paths
    assert not [path for path in committed_paths if path.endswith(".csv")]
