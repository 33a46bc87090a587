"""`otnn.load`: loading a model by directory, registered name or URI."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from otnn.base.record import BASE_NAME
from otnn.errors import OtnnError
from otnn.inference.manifest import MANIFEST_FILE
from otnn.inference.model import Model
from otnn.inference.scorer import LoadOptions

logger = logging.getLogger(__name__)


def load(model: str | Path, device: str = "auto", precision: str = "auto", int8: bool = False) -> Model:
    """Load a trained model.

    Args:
        model: `base` (the packaged model), a model directory, a run directory, a downloaded MLflow model, a registered
            name (its champion), or a `models:/` URI. Names and URIs are resolved in the store that MLFLOW_TRACKING_URI
            names, or else in the project that contains the working directory.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`. `auto` selects a CUDA device if there is one.
        precision: The precision of matrix multiplications: `auto`, `fp32`, `bf16` or `fp16`. A kind of model that
            runs on NumPy ignores both `device` and `precision`.
        int8: Whether to use 8-bit matrix multiplications, which are faster. This requires an x86 processor with VNNI,
            and a fine-tuned encoder that passed the int8 check on its validation rows.

    Returns:
        The model, in memory. It no longer depends on its directory or on the registry.

    Raises:
        OtnnError: `model` is not found or has a newer format; `device` or `precision` is invalid or unavailable; or
            `int8` is true and its requirements are not met.
    """
    options = LoadOptions(device, precision)
    if model == BASE_NAME and not _is_base_name_taken():
        from otnn.model.base import load_base_model

        loaded_model = load_base_model(options)
    else:
        with _open_model_directory(str(model)) as directory:
            loaded_model = Model.load(directory, options)
    if int8:
        _enable_int8(loaded_model)
    return loaded_model


def _is_base_name_taken() -> bool:
    """Return whether `base` names the user's own model directory, or a corpus from before the name was reserved."""
    from otnn.project.paths import Project

    project = Project.find_enclosing(Path.cwd())
    return bool(_find_model_directory(Path(BASE_NAME)) or (project and (project.data_directory / BASE_NAME).is_dir()))


def _find_model_directory(path: Path) -> Path | None:
    candidates = (path, path / "model", path / "artifacts" / "model")
    return next((directory for directory in candidates if (directory / MANIFEST_FILE).is_file()), None)


def _enable_int8(model: Model) -> None:
    check = model.card.int8_check if model.card else None
    encoder = getattr(model.scorer, "encoder", None)
    if check is None or encoder is None or not encoder.supports_int8:
        raise OtnnError(
            "int8 needs a fine-tuned encoder that was trained, and runs, on an x86 processor with VNNI; "
            f"this model's kind is '{model.scorer.kind}'. Load it without int8."
        )
    if not check.passed:
        raise OtnnError(
            f"int8 changes this model too much: a validation score by {100 * check.score_change:.1f} points, "
            f"and probabilities by {check.probability_change:.3f} on average. Load it without int8."
        )
    encoder.int8 = True


@contextmanager
def _open_model_directory(reference: str) -> Iterator[Path]:
    """Yield the model directory that `reference` names. A downloaded one is deleted after the block."""
    path = Path(reference).expanduser()
    if directory := _find_model_directory(path):
        yield directory
        return
    if (path / "run.json").is_file():
        raise OtnnError(f"The run in {path} kept no weights. Add its method to registry.methods, or use `otnn train`.")
    is_bare_name = len(path.parts) == 1 and not reference.endswith("/") and not path.is_file()
    if not is_bare_name and not reference.startswith("models:/"):
        raise OtnnError(f"{path} is not a model directory: it has no {MANIFEST_FILE}.")
    with TemporaryDirectory() as temporary_directory:
        yield _download_model(reference, Path(temporary_directory))


def _download_model(reference: str, output_directory: Path) -> Path:
    # Imported here, so that loading a directory does not import MLflow.
    from otnn.project.champion_store import restore_registry
    from otnn.project.paths import Project
    from otnn.project.tracking import open_project_store
    from otnn.registry.uris import download_reference
    from otnn.tracking.store import TRACKING_URI_VARIABLE

    project = Project.find_enclosing(Path.cwd())
    has_local_store = not os.environ.get(TRACKING_URI_VARIABLE)
    with open_project_store(project) as store:
        if project and has_local_store:  # `git pull` may have brought promotions. Loading changes no shared store.
            for error in restore_registry(project, store).values():
                logger.warning("%s", error)
        return download_reference(store, reference, output_directory)
