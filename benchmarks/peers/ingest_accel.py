"""NGSIM's CSV to Parquet without trafficlib: ingest_accel.py spark|pandas OUT FILE

They drop repeats, but fill no gaps and check nothing.
"""

import sys

KEY = ["recording", "Vehicle_ID", "Frame_ID"]
SCHEMA = (
    "Vehicle_ID long, Frame_ID long, Total_Frames long, Global_Time long, Local_X double, "
    "Local_Y double, v_Vel double, v_Acc double, Space_Headway double, Time_Headway double, "
    "Location string"
)


def with_spark(target: str, source: str) -> None:
    from spark_session import local_spark

    spark = local_spark()
    rows = spark.read.csv(source, SCHEMA, header=True)
    rows = rows.withColumn("recording", rows["Global_Time"] - 100 * rows["Frame_ID"])
    rows.dropDuplicates(KEY).write.parquet(target)
    spark.stop()


def with_pandas(target: str, source: str) -> None:
    import pandas as pd

    rows = pd.read_csv(source)
    rows["recording"] = rows["Global_Time"] - 100 * rows["Frame_ID"]
    rows.drop_duplicates(KEY).sort_values(KEY).to_parquet(target, index=False)


if __name__ == "__main__":
    {"spark": with_spark, "pandas": with_pandas}[sys.argv[1]](*sys.argv[2:])
