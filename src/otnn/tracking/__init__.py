"""MLflow as a view of run directories. Only this package and `otnn.registry` import MLflow."""

import os

# MLflow reads some of these at import time.
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")  # By default, an unreachable server takes four minutes.
os.environ.setdefault("MLFLOW_UV_AUTO_DETECT", "false")  # It would copy the working directory's uv.lock into a model.
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
