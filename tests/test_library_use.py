"""What importing and calling otnn from Python does to the calling process."""

import json
import subprocess
import sys
import textwrap

import pytest
import synthetic_corpora

import otnn


def test_lightweight_modules_import_no_heavy_library():
    modules = ", ".join(
        f"otnn.{name}" for name in ("corpora.catalog", "core.labels", "text.preprocessing", "tabular.reader")
    )
    script = f"import sys, {modules}; print({{'pandas', 'requests', 'emoji', 'wordninja'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def run_script(script, *arguments, directory):
    command = [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result


@pytest.mark.parametrize(("method", "kind"), [("constant", "constant"), ("svm", "linear-words")])
def test_load_and_predict_do_not_import_torch(method, kind, tmp_path):
    texts, labels = zip(*synthetic_corpora.generate_rows(60, 3), strict=True)
    model = otnn.TransferClassifier(method=method, positive="abuse").fit(texts, labels).model_
    assert model.scorer.kind == kind
    model.save(tmp_path / "model")
    script = """
        import json, sys
        import otnn

        predictions = otnn.load("model").predict(sys.argv[1:])
        print(json.dumps({"predictions": predictions, "has_torch": "torch" in sys.modules}))
    """

    result = run_script(script, *texts[:4], directory=tmp_path)

    assert json.loads(result.stdout) == {"predictions": model.predict(texts[:4]), "has_torch": False}


def test_fit_and_predict_preserve_process_state_and_print_nothing(encoder, tmp_path):
    inputs = {
        "source": list(zip(*synthetic_corpora.generate_rows(100, 1), strict=True)),
        "target": list(zip(*synthetic_corpora.generate_rows(60, 3), strict=True)),
        "settings": synthetic_corpora.FAST_SETTINGS | {"train.encoder": str(encoder), "train.epochs": 1},
    }
    script = """
        import json, os, sys

        os.environ["OMP_WAIT_POLICY"] = "passive"  # Spinning threads are slow with fewer cores than threads.
        import torch

        torch.set_num_threads(3)
        torch.manual_seed(1234)
        random_state = torch.get_rng_state()

        def assert_state_unchanged(step):
            assert torch.get_num_threads() == 3, f"{step} changed the thread count"
            assert torch.equal(torch.get_rng_state(), random_state), f"{step} changed the random state"

        from otnn import TransferClassifier, load
        assert_state_unchanged("import")
        inputs = json.loads(sys.argv[1])
        texts, labels = inputs["target"]
        for method in ("auto", "otnn"):
            estimator = TransferClassifier(inputs["source"], method, positive="abuse", settings=inputs["settings"])
            estimator.fit(texts, labels)
            assert_state_unchanged(f"fit of {method}")
            estimator.predict(texts)
            assert_state_unchanged(f"predict of {method}")
            estimator.model_.save(method)
            load(method).predict(texts)
            assert_state_unchanged(f"save and load of {method}")
    """

    result = run_script(script, json.dumps(inputs), directory=tmp_path)

    assert (result.stdout, result.stderr) == ("", "")
