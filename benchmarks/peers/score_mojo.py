"""Score a folder of Parquet with a MOJO: score_mojo.py sparkling|numpy MOJO FOLDER OUT

Both run in Spark on all cores, and write each row's `id` and `prediction`. `numpy` is trafficlib's
way: tasks read with Arrow, and apply the weights that were read out of the MOJO.
"""

import sys
from pathlib import Path

from spark_session import local_spark


def with_sparkling_water(mojo: Path, source: Path, target: Path) -> None:
    spark = local_spark()
    from pysparkling.ml import H2OMOJOModel

    scored = H2OMOJOModel.createFromMojo(mojo.as_uri()).transform(spark.read.parquet(str(source)))
    scored.select("id", "prediction").write.parquet(str(target))
    spark.stop()


def with_numpy(mojo: Path, source: Path, target: Path) -> None:
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    from trafficlib.flow.training.mojo import read_mojo

    network = read_mojo(mojo)

    def score(path: Path) -> None:
        rows = pq.read_table(path)
        predictions = [
            network.apply({name: batch[name].to_numpy() for name in network.inputs})
            for batch in rows.to_batches(8192)
        ]
        scored = pa.table({"id": rows["id"], "prediction": np.concatenate(predictions)})
        pq.write_table(scored, target / path.name)

    target.mkdir()
    spark = local_spark()
    spark.sparkContext.parallelize(sorted(source.iterdir())).foreach(score)
    spark.stop()


if __name__ == "__main__":
    {"sparkling": with_sparkling_water, "numpy": with_numpy}[sys.argv[1]](*map(Path, sys.argv[2:]))
