"""The script that MLflow runs to load a logged model. It maps raw texts to the columns of `otnn predict`.

Each logged model stores a copy, which may run with a later otnn, so it uses only the public API.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel

import otnn

_TEXT_COLUMN = "text"
_SCORING_SERVER_MODULE = "mlflow.pyfunc.scoring_server"


class TextClassifierModel(PythonModel):
    def load_context(self, context: Any) -> None:
        self._model = otnn.load(context.artifacts["model"])
        self._executors_by_pid: dict[int, ThreadPoolExecutor] = {}
        _replace_server_parsers()

    def predict(self, context: Any, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        texts = _extract_texts(model_input)
        # One request already uses every core, and each additional thread would compile its own kernels.
        # A forked process needs its own executor, because it inherits no thread.
        executor = self._executors_by_pid.setdefault(os.getpid(), ThreadPoolExecutor(max_workers=1))
        prediction = executor.submit(self._model.classify, texts).result()
        label_names = [self._model.labels.names[index] for index in prediction.classes]
        return pd.DataFrame({"prediction": label_names, "score": prediction.scores, "truncated": prediction.truncated})


def _extract_texts(model_input: Any) -> list[str]:
    """Accept a list of texts or a table with a `text` column. An MLflow input schema would allow only one of them.

    A missing value counts as an empty text, so that each row gets an answer.
    """
    if isinstance(model_input, pd.DataFrame) and list(model_input.columns) == [0]:  # MLflow's form of a plain list.
        values = model_input[0]
    elif isinstance(model_input, pd.DataFrame | dict):
        values = _get_text_field(model_input)
    else:
        values = model_input
    return [_coerce_text(value) for value in np.atleast_1d(np.asarray(values, dtype=object))]


def _get_text_field(table: pd.DataFrame | dict[str, Any]) -> Any:
    if _TEXT_COLUMN not in table:
        raise _build_input_error(f"the columns {list(table)}")
    return table[_TEXT_COLUMN]


def _coerce_text(value: Any) -> str:
    if isinstance(value, dict):
        value = _get_text_field(value)
    if isinstance(value, str):
        return str(value)
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    raise _build_input_error(f"a text of type {type(value).__name__}")


def _build_input_error(actual: str) -> MlflowException:
    return MlflowException.invalid_parameter_value(
        f"The input must be a list of strings, or a table with strings in a `{_TEXT_COLUMN}` column; got {actual}."
    )


def _replace_server_parsers() -> None:
    """In MLflow's scoring server, which serves this model alone, replace two parsers. MLflow has no hook for them.

    Its CSV parser drops blank lines, and reads texts such as `None` and `007` as missing values and numbers. Its JSON
    parser builds a NumPy array in which every text takes the memory of the longest.
    """
    if f"{_SCORING_SERVER_MODULE}.app" in sys.modules:
        parsers = {"parse_csv_input": _parse_csv, "parse_tf_serving_input": _parse_json}
        vars(sys.modules[_SCORING_SERVER_MODULE]).update(parsers)
        pd.set_option("mode.string_storage", "python")  # Arrow refuses a text that ends in half of a surrogate pair.


def _parse_csv(csv_input: IO[str], schema: Any = None) -> pd.DataFrame:
    try:
        # With a header, pandas would take the first field of rows that are too long as an index.
        table = pd.read_csv(csv_input, header=None, dtype=object, keep_default_na=False, skip_blank_lines=False)
    except ValueError as error:
        raise MlflowException.invalid_parameter_value(f"The input is not valid CSV: {error}") from None
    return table.iloc[1:].set_axis(table.iloc[0].tolist(), axis="columns")


def _parse_json(request: dict[str, Any], schema: Any = None) -> Any:
    (model_input,) = request.values()  # The server has checked that there is either `inputs` or `instances`.
    if model_input is None:
        raise _build_input_error("null")
    return model_input


set_model(TextClassifierModel())
