"""Opening MLflow, quietly: a server, or else SQLite in the home."""

import logging
import os
from pathlib import Path
from typing import Any

from filelock import FileLock

from trafficlib.config import Settings
from trafficlib.files.whole import replacing


def database_of(settings: Settings) -> Path:
    return settings.home / "registry.db"


def open_mlflow(settings: Settings, lock: FileLock) -> Any:
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")
    from mlflow import MlflowClient
    from sqlalchemy import URL

    for name in ("mlflow", "alembic"):  # they log the errors that they raise
        logging.getLogger(name).setLevel(logging.CRITICAL)
    if settings.registry:
        return MlflowClient(settings.registry, settings.registry)
    database = database_of(settings)
    with lock:
        if not database.exists():
            # MLflow builds its tables in many steps, and half of them would never open again.
            with replacing(database) as draft:
                MlflowClient(str(URL.create("sqlite", database=str(draft)))).search_experiments()
    uri = str(URL.create("sqlite", database=str(database)))
    return MlflowClient(uri, uri)
