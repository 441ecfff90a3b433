"""Starting and stopping the driver's JVM and Spark, whether or not spark-submit launched us."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from pyspark import SparkConf, SparkContext

from trafficlib.config import Settings
from trafficlib.errors import RunError
from trafficlib.runtime.watchdog import watch

# Sparkling Water reaches into these, and Java 17 keeps them closed.
OPENED_PACKAGES = ("sun.net.www.protocol.http", "sun.net.www.protocol.https")
ADD_OPENS = " ".join(f"--add-opens=java.base/{name}=ALL-UNNAMED" for name in OPENED_PACKAGES)
LOGGING = Path(__file__).with_name("log4j2.properties").as_uri()

DEFAULTS = {
    "spark.ui.enabled": "false",  # it has no login
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.execution.arrow.pyspark.enabled": "true",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.executor.defaultJavaOptions": ADD_OPENS,
    "spark.locality.wait": "0",
    "spark.scheduler.minRegisteredResourcesRatio": "1",
    # Workers reuse the memory of large arrays, rather than have the system clear it each time.
    "spark.executorEnv.MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "spark.executorEnv.MALLOC_TRIM_THRESHOLD_": str(256 << 20),
}
LOCAL_DEFAULTS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.sql.shuffle.partitions": str(4 * (os.cpu_count() or 1)),
}


def running_context() -> SparkContext | None:
    return SparkContext._active_spark_context


def start_spark(settings: Settings, log: Path) -> SparkContext:
    """Options given to spark-submit win over our defaults, and `spark.conf` over both."""
    chosen = {key: _as_text(value) for key, value in settings.spark.conf.items()}
    if settings.spark.master:
        chosen["spark.master"] = settings.spark.master
    _launch_jvm({"spark.driver.memory": settings.spark.driver_memory} | chosen)
    _send_output_to(log)
    conf = SparkConf().setAppName("trafficlib").set("spark.ui.showConsoleProgress", "false")
    conf.setAll(list(chosen.items()))
    local = (conf.get("spark.master") or "local").startswith("local")
    if local:
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    for key, value in (DEFAULTS | LOCAL_DEFAULTS if local else DEFAULTS).items():
        conf.setIfMissing(key, value)
    context = SparkContext(conf=conf)
    if str(context.master).startswith("spark://"):  # other cluster managers queue jobs on purpose
        watch(context)
    return context


def open_packages() -> None:
    """Do what --add-opens does, in a JVM that is already running."""
    gateway: Any = SparkContext._gateway
    string = gateway.jvm.Class.forName("java.lang.String")
    types, arguments = (
        gateway.new_array(kind, 1) for kind in (gateway.jvm.Class, gateway.jvm.Object)
    )
    types[0] = string
    java_base = string.getModule()
    add_opens = java_base.getClass().getDeclaredMethod("implAddOpensToAllUnnamed", types)
    add_opens.setAccessible(True)
    for name in OPENED_PACKAGES:
        arguments[0] = name
        add_opens.invoke(java_base, arguments)


def stop_jvm() -> None:
    """Stop Spark, and see to it that a JVM that we launched is gone."""
    gateway: Any = SparkContext._gateway
    if context := running_context():
        with suppress(Exception):  # a JVM that died must not hide the error that it caused
            context.stop()
    if gateway is None or gateway.proc is None:
        return
    gateway.close()
    gateway.proc.stdin.close()  # the JVM exits when its input ends
    try:
        gateway.proc.wait(timeout=20)
    except subprocess.TimeoutExpired:
        gateway.proc.kill()
    SparkContext._gateway = SparkContext._jvm = None


def _launch_jvm(options: dict[str, str]) -> None:
    if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
        raise RunError(
            "Java 17 is needed and was not found. Install it (Debian or Ubuntu: apt install "
            "openjdk-17-jre-headless; macOS: brew install openjdk@17) or set JAVA_HOME."
        )
    # These take effect only at launch. The rest stay off the command line, which anyone can read.
    at_launch = SparkConf(loadDefaults=False)
    at_launch.set("spark.driver.defaultJavaOptions", f"-Dlog4j2.configurationFile={LOGGING}")
    for key in ("memory", "extraJavaOptions", "extraClassPath"):
        if value := options.get(f"spark.driver.{key}"):
            at_launch.set(f"spark.driver.{key}", value)
    if options.get("spark.master", "local").startswith("local"):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    SparkContext._ensure_initialized(conf=at_launch)


def _send_output_to(log: Path) -> None:
    jvm: Any = SparkContext._jvm
    stream = jvm.java.io.PrintStream(jvm.java.io.FileOutputStream(str(log), True), True)
    jvm.System.setOut(stream)
    jvm.System.setErr(stream)
    jvm.org.apache.logging.log4j.core.config.Configurator.reconfigure(jvm.java.net.URI(LOGGING))


def _as_text(value: str | int | bool) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
