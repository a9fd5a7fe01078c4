"""spark_session.py SETTINGS starts Spark, then runs each line of its input as SQL and says when it has finished."""

import json
import sys
from typing import Any

from pyspark.sql import SparkSession


def main() -> None:
    spark = SparkSession.builder.config(map=json.loads(sys.argv[1])).getOrCreate()
    # Hadoop would write a checksum file beside each local file, which no object store asks of it.
    context: Any = spark.sparkContext
    disk = context._jvm.org.apache.hadoop.fs.FileSystem.getLocal(context._jsc.hadoopConfiguration())
    disk.setWriteChecksum(False)
    disk.setVerifyChecksum(False)
    for statement in sys.stdin:
        spark.sql(statement).collect()
        print("finished", flush=True)
    spark.stop()


if __name__ == "__main__":
    main()
