"""Starting H2O through Sparkling Water, confined and behind a password."""

import contextlib
import hashlib
import io
import os
import secrets
import tempfile
import threading
import time
import warnings
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

from trafficlib.config import H2OSettings
from trafficlib.errors import InputError
from trafficlib.runtime.spark import open_packages

PATIENCE_S = 10
USER = "trafficlib"
PASSWORD_FILE_VARIABLE = "TRAFFICLIB_H2O_PASSWORD_FILE"


def start_h2o(spark: SparkSession, settings: H2OSettings, log_folder: Path) -> Any:
    """Return Sparkling Water's H2OContext, with the `h2o` package connected to it."""
    open_packages()
    # Both packages print banners and deprecation warnings that no user can act on.
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        import h2o
        from pysparkling import H2OConf, H2OContext

        conf = H2OConf().setReplDisabled().setLogLevel("WARN").setProgressBarDisabled()
        conf.setBackendHeartbeatInterval(5000)
        # Jobs that all searched from H2O's usual port would race for the same ones.
        conf.setBasePort(10_000 + 10 * secrets.randbelow(1000))
        if settings.backend == "external":
            password = _external_password()
            conf.setExternalClusterMode().useManualClusterStart().setClusterSize(settings.nodes)
            conf.setH2OCluster(settings.node).setCloudName(settings.name)
        else:
            password = secrets.token_urlsafe(24)
            # Only nodes of one name form a cloud, so two jobs never join each other.
            conf.setInternalClusterMode().setCloudName(f"trafficlib-{secrets.token_hex(8)}")
            _confine(conf, spark, log_folder)
        # The proxy on the driver listens on every interface, so the login is what guards it.
        with tempfile.NamedTemporaryFile(
            "w", suffix=".realm", dir=spark.sparkContext._temp_dir, delete=False
        ) as realm:
            realm.write(realm_line(password))
        conf.setHashLoginEnabled().setLoginConf(realm.name).setUserName(USER).setPassword(password)
        context = H2OContext.getOrCreate(conf)
    h2o.no_progress()
    h2o.job.H2OJob._query_job_status_safe = _job_status
    if settings.backend == "external":
        threading.Thread(target=_hang_up_if_broken, args=(context,), daemon=True).start()
    return context


def disconnect_h2o() -> None:
    """End the client's session now, so that it does not try at exit, when H2O is gone."""
    import h2o
    from ai.h2o.sparkling.Initializer import Initializer

    with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(Exception):
        h2o.connection().close()
    Initializer._Initializer__sparklingWaterJarLoaded = False  # a later JVM needs the jar again


def realm_line(password: str) -> str:
    """A line of Jetty's password file. MD5 is all it offers; the password is long and random."""
    return f"{USER}: MD5:{hashlib.md5(password.encode()).hexdigest()}\n"


def _hang_up_if_broken(context: Any) -> None:
    """A cloud waits for ever for a lost node. Stopping the proxy fails the requests that wait."""
    import h2o

    with contextlib.suppress(Exception):  # the connection has ended, and so does the watch
        while h2o.api("GET /3/Cloud")["cloud_healthy"]:
            time.sleep(3)
        # As its Python `stop` does, less the request that would hang. Spark and the JVM go on.
        getattr(context._jhc, "ai$h2o$sparkling$H2OContext$$stop")(False, False, False)


def _job_status(job: Any) -> Any:
    """In place of the client's own, which prints at a lost cluster for minutes before it fails."""
    import h2o

    deadline = time.monotonic() + PATIENCE_S
    while True:
        try:
            return h2o.api(f"GET /3/Jobs/{job.job_key}")
        except (h2o.exceptions.H2OConnectionError, h2o.exceptions.H2OServerError):
            if time.monotonic() > deadline:
                raise
            time.sleep(3)


def _confine(conf: Any, spark: SparkSession, log_folder: Path) -> None:
    local = str(spark.sparkContext.master).startswith("local")
    if local:
        conf.setLogDir(str(log_folder))
    if local or spark.conf.get("spark.driver.host") in ("127.0.0.1", "localhost"):
        conf.setExtraProperties("-ip 127.0.0.1 -web_ip 127.0.0.1")


def _external_password() -> str:
    try:
        return Path(os.environ[PASSWORD_FILE_VARIABLE]).read_text().strip()
    except (KeyError, OSError):
        raise InputError(
            f"An external H2O cluster needs {PASSWORD_FILE_VARIABLE} to name a readable file "
            f"that holds the password of its user '{USER}'."
        ) from None
