"""Spark for the peers: the cores and the heap that trafficlib has by default, on loopback."""

from typing import Any

from pyspark.sql import SparkSession


def local_spark() -> SparkSession:
    options: dict[str, Any] = {
        "spark.driver.memory": "3g",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
    }
    return SparkSession.builder.master("local[*]").config(map=options).getOrCreate()
