"""Loading and saving Hugging Face model directories, offline and without log output."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import CONFIG_MAPPING, AutoModel, AutoModelForTextEncoding, AutoTokenizer
from transformers.utils import logging

from otnn.errors import OtnnError
from otnn.storage.files import read_json

_LOAD_OPTIONS = {"local_files_only": True, "trust_remote_code": False}
_T5_FAMILIES = ("t5", "mt5", "umt5")
"""`AutoModel` would add their decoder, which needs inputs of its own."""


def load_pretrained(directory: Path) -> tuple[Any, Any]:
    """Return the base model in fp32, and its tokenizer. Missing weights are an error, not randomly initialized."""
    if not (directory / "config.json").is_file():
        raise OtnnError(f"{directory} holds no config.json. Name the directory of a Hugging Face encoder.")
    with guard_loading(directory):
        model_type = read_json(directory / "config.json").get("model_type")
        if model_type not in CONFIG_MAPPING:
            raise OtnnError(
                f"The encoder in {directory} has model_type={model_type!r}, which transformers does not implement. "
                "otnn runs no code from a model's repository: choose another encoder, or upgrade transformers."
            )
        model_class = AutoModelForTextEncoding if model_type in _T5_FAMILIES else AutoModel
        model, loading_info = model_class.from_pretrained(
            directory, dtype=torch.float32, output_loading_info=True, **_LOAD_OPTIONS
        )
        tokenizer = AutoTokenizer.from_pretrained(directory, **_LOAD_OPTIONS)
    missing_keys = sorted(key for key in loading_info["missing_keys"] if not key.startswith("pooler."))
    if missing_keys:
        raise OtnnError(
            f"The encoder in {directory} lacks weights, such as {missing_keys[0]}. Copy or download it again."
        )
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise OtnnError(f"The encoder in {directory} has no vocabulary. Put its tokenizer.json in that directory.")
    return model, tokenizer


@contextmanager
def guard_loading(directory: Path) -> Iterator[None]:
    """Silence the block, and convert its errors about the files in `directory` to `OtnnError`."""
    try:
        # A missing pooler is initialized at random and then dropped; that must not advance the caller's generator.
        with silence_transformers(), torch.random.fork_rng(devices=[]):
            yield
    except torch.OutOfMemoryError:
        raise
    except ImportError as error:
        raise OtnnError(f"The encoder in {directory} needs another library: {str(error).strip()}") from error
    except (OSError, ValueError, TypeError, RuntimeError, SafetensorError) as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise OtnnError(f"Cannot load the encoder in {directory}: {cause}. Copy or download it again.") from error


def save_pretrained(model: Any, tokenizer: Any, directory: Path) -> None:
    with silence_transformers():
        model.save_pretrained(directory)
        tokenizer.save_pretrained(directory)


@contextmanager
def silence_transformers() -> Iterator[None]:
    verbosity = logging.get_verbosity()
    had_progress_bars = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_progress_bars:
            logging.enable_progress_bar()
