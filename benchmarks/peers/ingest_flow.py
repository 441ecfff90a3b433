"""station_5min files to Parquet without trafficlib: ingest_flow.py spark|pandas OUT FILE...

They parse the times and drop repeats, but check nothing.
"""

import sys

WANTED = {0: "time", 1: "station", 8: "observed", 9: "flow", 10: "occupancy", 11: "speed"}
WANTED |= {13 + 5 * lane: f"lane_{lane}_flow" for lane in range(8)}
ZONE = "America/Los_Angeles"


def with_spark(target: str, *sources: str) -> None:
    from spark_session import local_spark

    spark = local_spark()
    spark.conf.set("spark.sql.session.timeZone", ZONE)
    kinds = {0: "timestamp", 1: "long", 4: "string", 5: "string"}
    schema = ", ".join(f"{WANTED.get(at, f'c{at}')} {kinds.get(at, 'float')}" for at in range(52))
    rows = spark.read.csv(list(sources), schema, timestampFormat="MM/dd/yyyy HH:mm:ss")
    rows.select(*WANTED.values()).dropDuplicates(["station", "time"]).write.parquet(target)
    spark.stop()


def with_pandas(target: str, *sources: str) -> None:
    import pandas as pd

    days = (pd.read_csv(path, header=None, usecols=list(WANTED)) for path in sources)
    rows = pd.concat(days).rename(columns=WANTED)
    rows["time"] = pd.to_datetime(rows["time"], format="%m/%d/%Y %H:%M:%S").dt.tz_localize(ZONE)
    rows.drop_duplicates(["station", "time"]).to_parquet(target, index=False)


if __name__ == "__main__":
    {"spark": with_spark, "pandas": with_pandas}[sys.argv[1]](*sys.argv[2:])
