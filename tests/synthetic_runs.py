"""Finished builds with simulated predictions, written by the code that writes real run directories."""

import zlib

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

from otnn.core.estimates import estimate_scores
from otnn.core.labels import LabelSchema
from otnn.corpora.corpus import Corpus, complete_rows
from otnn.corpora.transfer_data import TransferData
from otnn.inference.model import Model
from otnn.inference.provenance import HardwareInfo
from otnn.inference.scorer import build_untruncated_output
from otnn.pipeline.report import write_report
from otnn.project.paths import Project
from otnn.runs.index import RunIndex, RunIndexEntry
from otnn.runs.writer import RunDescription, write_run
from otnn.settings.schema import AnalysesSettings, Settings
from otnn.storage.files import write_json
from otnn.storage.hashing import hash_values
from otnn.tuning.records import STUDY_FILE, StudyRecord, TrialRecord

BINARY_LABELS = LabelSchema(("ok", "hate"), ("hate",))
CANARY_WORD = "zebrafinch"
"""Occurs in every synthetic text, so that a test can detect leaked comment text."""
STEP_COUNT = 20


def create_corpus(name, labels, row_counts, note=""):
    """Return a corpus whose texts contain `CANARY_WORD` and end in their class index."""
    split_names = np.repeat(list(row_counts), list(row_counts.values()))
    generator = np.random.default_rng(zlib.crc32(name.encode()))
    class_indices = generator.integers(len(labels.names), size=len(split_names))
    texts = [f"{CANARY_WORD} {name} row {index} class {label}" for index, label in enumerate(class_indices)]
    rows = complete_rows(pd.DataFrame({"text": texts, "label": class_indices, "part": split_names}))
    return Corpus(name, rows, labels, credit=f"Makers of {name}", license="MIT", note=note)


class NoisyScorer:
    """Adds `margin` to the true class's standard normal logit. With `margin=None` it always predicts class 1."""

    def __init__(self, class_count, margin, seed):
        self._one_hot = np.eye(class_count)
        self._margin = margin
        self._generator = np.random.default_rng(seed)

    def score(self, texts):
        if self._margin is None:
            return build_untruncated_output(self._one_hot[[1] * len(texts)])
        is_true_class = self._one_hot[[int(text[-1]) for text in texts]]
        noise = self._generator.normal(size=is_true_class.shape)
        return build_untruncated_output(noise + self._margin * is_true_class)

    def predict_classes(self, probabilities, decision):
        return probabilities.argmax(axis=1)


class SyntheticBuild:
    """A builder of a project's `build/`. Entries and studies belong to the pair that was added last."""

    def __init__(self, root_directory):
        self.project = Project(root_directory, root_directory)
        self.directory = self.project.build_directory
        self.run_index = RunIndex(self.directory / "runs", [])

    def add_pair(self, source, target, labels=BINARY_LABELS, test_row_count=120, note="", split_name="all"):
        self.data = TransferData(
            create_corpus(target, labels, {"train": 40, "validation": 30, "test": test_row_count}, note),
            create_corpus(source, labels, {"train": 50, "held-out": 2}),
            removed_count=3,
        )
        self._pair = f"{source}-to-{target}"
        self._split_path = f"{self._pair}/{split_name}"
        self.data.save(self.directory / "splits" / self._split_path)
        return self

    def add_entry(self, name, margin=1.0, seeds=(0, 1, 2), base_name=None, settings=None, **index_fields):
        """Add one run per seed. `margin` is that of `NoisyScorer`, or a list with one value per seed."""
        is_candidate = index_fields.get("role", "main") == "main" and name != "constant"
        index_fields.setdefault("family", name if is_candidate else "")
        margins = margin if isinstance(margin, list) else [margin] * len(seeds)
        for seed, seed_margin in zip(seeds, margins, strict=True):
            index_entry = RunIndexEntry(
                source=self.data.source.name,
                target=self.data.target.name,
                split_path=self._split_path,
                name=name,
                method=base_name or name,
                base_name=base_name or name,
                seed=seed,
                **index_fields,
            )
            self.run_index.entries.append(index_entry)
            if index_entry.status == "finished":
                self._write_run(index_entry, seed_margin, settings or {})
        self.run_index.save()
        return self

    def add_study(self, entry_name, selected_values, win_rate=0.97):
        trial_fields = {"value": 0.5, "params": {}, "steps": [], "reason": "", "started": 0.0, "finished": 1.0}
        states = ("complete", "pruned", "complete")
        study = StudyRecord(
            format=StudyRecord.CURRENT_FORMAT,
            name=entry_name,
            title=entry_name,
            note="",
            objective="auroc",
            best_trial_number=2,
            win_rate=win_rate,
            selected_values=selected_values,
            trials=[TrialRecord(number=number, state=state, **trial_fields) for number, state in enumerate(states)],
        )
        study.write(self.directory / "tune" / self._pair / entry_name / STUDY_FILE)
        return self

    def rewrite_predictions(self, entry_name, split_name, is_correct, fold_count=0):
        """Make each seed's binary predictions correct where `is_correct` is true.

        With `fold_count`, the validation rows are followed by the training rows, as in out-of-fold predictions.
        """
        rows = self.data.get_rows(split_name)
        if fold_count:
            rows = pd.concat([rows, self.data.get_rows("train")])
        labels = rows["label"].to_numpy()
        predictions = np.where(is_correct, labels, 1 - labels)
        columns = {"id": rows["id"], "label": labels, "prediction": predictions}
        new_rows = pd.DataFrame({"split": split_name, **columns, "p0": 1 - predictions, "p1": predictions})
        for run in self.list_runs(entry_name):
            path = run.directory / "probabilities.csv"
            pd.concat([pd.read_csv(path).query("split != @split_name"), new_rows]).to_csv(path, index=False)
            scores = estimate_scores(labels, predictions, np.eye(2)[predictions])
            write_json(run.directory / "metrics.json", run.metrics.replace(**{split_name: scores}).to_dict())
            if fold_count:
                run.record.replace(fold_count=fold_count).write(run.directory / "run.json")
        return self

    def list_runs(self, entry_name):
        return [
            self.run_index.get_run(entry)
            for entry in self.run_index.finished
            if (entry.name, entry.split_path) == (entry_name, self._split_path)
        ]

    def write_report(self, directory_name="report", **analyses):
        output_directory = self.project.root / directory_name
        output_directory.mkdir()
        write_report(self.project, Settings(analyses=AnalysesSettings(**analyses)), output_directory)
        return output_directory

    def read_test_rows(self, entry_name):
        """Return the scored test rows of each seed of an entry."""
        return [run.read_scored_rows("test") for run in self.list_runs(entry_name)]

    def compute_test_f1(self, entry_name, **options):
        """Return scikit-learn's F1 of each seed of an entry, in percentage points."""
        tables = self.read_test_rows(entry_name)
        return np.array([100 * f1_score(rows["label"], rows["prediction"], **options) for rows in tables])

    def _write_run(self, index_entry, margin, setting_overrides):
        if index_entry.method == "constant":
            settings, encoder_revisions, history_rows = {}, {}, []
            training_metrics = {"steps": 0, "train_seconds": 0.0}
        else:
            settings = {"train.encoder": "makers/encoder", "train.max_steps": STEP_COUNT, "train.epochs": 10}
            settings |= setting_overrides
            encoder_revisions = {settings["train.encoder"]: "abc123"}
            history_rows = _create_history_rows(validation_loss_scale=margin or 1)
            training_metrics = {"steps": STEP_COUNT, "train_seconds": 8.0, "epoch_seconds": 2.0 + index_entry.seed}
        description = RunDescription(
            key=hash_values(index_entry.path, margin),
            name=index_entry.name,
            method=index_entry.method,
            method_version=1,
            source=index_entry.source,
            seed=index_entry.seed,
            encoder_revisions=encoder_revisions,
            commit="",
            hardware=HardwareInfo(device="x86_64 cpu", precision="float32", thread_count=2),
            settings=settings,
            training_metrics=training_metrics,
            history_rows=history_rows,
        )
        labels = self.data.target.labels
        model = Model(NoisyScorer(len(labels.names), margin, zlib.crc32(index_entry.path.encode())), list, labels)
        run_directory = self.run_index.get_run(index_entry).directory
        run_directory.mkdir(parents=True)
        validation_prediction = model.classify(self.data.get_rows("validation")["text"])
        write_run(run_directory, model, self.data, validation_prediction, description)


def _create_history_rows(validation_loss_scale):
    rows = [{"step": step, "loss": 1 / step} for step in range(1, STEP_COUNT + 1)]
    for row in rows[4::5]:
        row["validation_loss"] = validation_loss_scale / row["step"]
    return rows


def read_table(path):
    """Read a report table's CSV, indexed by its first column."""
    return pd.read_csv(path, index_col=0)
