"""Spark waits for ever for executors that are gone. An unattended job must end instead."""

import threading
import time
from contextlib import suppress
from typing import Any

from pyspark import SparkContext

PATIENCE_S = 75
NO_EXECUTORS = "because no worker offered an executor"


def watch(context: SparkContext) -> None:
    """From now on, cancel jobs that the cluster leaves without any executor."""
    threading.Thread(target=_cancel_when_starved, args=(context._jsc.sc(),), daemon=True).start()


def _cancel_when_starved(spark: Any) -> None:
    served = time.monotonic()
    with suppress(Exception):  # the JVM has gone, and so does the watch
        while not spark.isStopped():
            jobs = list(spark.statusTracker().getActiveJobIds())
            executors = len(spark.statusTracker().getExecutorInfos()) - 1  # less the driver
            if executors > 0 or not jobs:
                served = time.monotonic()
            elif time.monotonic() - served > PATIENCE_S:
                for job in jobs:
                    spark.cancelJob(job, NO_EXECUTORS)
            time.sleep(2)
