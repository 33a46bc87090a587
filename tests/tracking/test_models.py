import json
import sys
from importlib.metadata import distribution

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from workspace import CANARY_TEXT, Workspace

UNLISTED_PACKAGES = ["otnn", "dvc", "optuna", "ot", "datasets", "evaluate", "dask"]
PREDICTION_SCRIPT = """
import importlib.util, json, os, signal, sys
site_directory, unlisted_packages, *model_directories = json.loads(sys.argv[1])
sys.path.append(site_directory)
importable_packages = [name for name in unlisted_packages if importlib.util.find_spec(name)]
assert not importable_packages, importable_packages

import mlflow.pyfunc
models = [mlflow.pyfunc.load_model(directory) for directory in model_directories]
columns = [list(model.predict(["idiot loser clown #kind \\N{THUMBS UP SIGN}"])) for model in models]

if os.fork() == 0:
    signal.alarm(60)
    os._exit(sum(len(model.predict(["idiot"])) for model in models))
forked_row_count = os.waitstatus_to_exitcode(os.wait()[1])
assert forked_row_count == len(models), forked_row_count

from otnn.inference.scorer import SCORER_CLASSES, import_scorer_class
for kind in SCORER_CLASSES:
    import_scorer_class(kind)
print(json.dumps({"columns": columns, "package_file": sys.modules["otnn"].__file__}))
"""


def resolve_distributions(requirement_lines):
    """Return the names of the distributions that installing `requirement_lines` would install."""
    visited = set()
    pending = [(Requirement(line), "") for line in requirement_lines]
    while pending:
        requirement, parent_extra = pending.pop()
        if requirement.marker and not requirement.marker.evaluate({"extra": parent_extra}):
            continue
        name = canonicalize_name(requirement.name)
        for extra in ("", *requirement.extras):
            if (name, extra) not in visited:
                visited.add((name, extra))
                pending += [(Requirement(line), extra) for line in distribution(name).requires or ()]
    return {name for name, _ in visited}


def link_distributions(names, site_directory):
    site_directory.mkdir()
    for package in map(distribution, names):
        for top_level_name in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (site_directory / top_level_name).exists():
                (site_directory / top_level_name).symlink_to(package.locate_file(top_level_name))


def test_logged_models_predict_with_only_their_pinned_requirements_and_after_fork(workspace, tmp_path):
    methods = ["otnn", "knn", "svm"]  # A fine-tuned encoder, a sentence encoder, and a kind without torch.
    for method in methods:
        workspace.run_otnn("train", "--source", "big", "--target", "small", "--method", method)
    model_directories = [path.parent for path in (workspace.root / "mlruns").rglob("MLmodel")]
    requirement_lines = (model_directories[0] / "requirements.txt").read_text().split()
    assert all("==" in line and "+" not in line for line in requirement_lines)
    site_directory = tmp_path / "site"
    link_distributions(resolve_distributions(requirement_lines), site_directory)

    arguments = json.dumps([str(site_directory), UNLISTED_PACKAGES, *map(str, model_directories)])
    output = Workspace(tmp_path).run_command(sys.executable, "-I", "-S", "-c", PREDICTION_SCRIPT, arguments).stdout

    result = json.loads(output)
    assert result["columns"] == [["prediction", "score", "truncated"]] * len(methods)
    assert result["package_file"].startswith(str(model_directories[0]))


def test_model_with_private_source_texts_is_logged_only_with_consent(workspace):
    def contains_canary():
        paths = (path for path in (workspace.root / "mlruns").rglob("*") if path.is_file())
        return any(CANARY_TEXT.encode() in path.read_bytes() for path in paths)

    experiment = {"pairs": [{"source": "small", "target": "big"}], "methods": ["ce-knn"], "ce_knn.k": 1}
    workspace.set_params(experiment | {"registry.methods": ["ce-knn"]})
    train_command = ("train", "--source", "small", "--target", "big", "--method", "ce-knn")
    for result in (workspace.run_stages(), workspace.run_otnn(*train_command)):
        assert "contains the texts of small" in result.text
    assert len(workspace.search_runs("run")) == 1
    assert not contains_canary()

    workspace.run_otnn(*train_command, "--set", "registry.texts=true")
    assert contains_canary()
