"""One Spark for a whole test: the product's driver on files 3 and 4, and somebody else's SQL on stdin and stdout."""

import json
import os
import sys
import threading
import traceback
import uuid

import driver
from pyiceberg.catalog.sql import SqlCatalog
from pyspark.sql import SparkSession

folder = sys.argv[1]
# The tables hold dozens of rows, so all that matters is what a query costs before its first row.
SETTINGS = {
    "spark.master": "local[2]",
    "spark.driver.extraClassPath": f"{os.environ['ICETENDER_TOOLS']}/spark/jars/*",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.local.dir": folder,
    "spark.sql.warehouse.dir": folder,
    "spark.default.parallelism": "1",
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.catalogImplementation": "in-memory",
    "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
    "spark.sql.defaultCatalog": "lake",
    "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
    "spark.sql.catalog.lake.type": "jdbc",
    "spark.sql.catalog.lake.uri": f"jdbc:sqlite:{folder}/catalog.db",
    "spark.sql.catalog.lake.warehouse": f"file://{folder}",
    "spark.sql.catalog.lake.cache-enabled": "false",
    "spark.sql.catalog.lake.jdbc.init-catalog-tables": "false",  # its check for them leaves SQLite locked
}


def equality_delete(table, key):
    """Deletes by id, as a streaming writer does. Spark's SQL cannot."""
    iceberg, gateway = spark._jvm.org.apache.iceberg, spark.sparkContext._gateway
    java = iceberg.spark.Spark3Util.loadIcebergTable(spark._jsparkSession, table)
    schema, ids = java.schema().select(["id"]), gateway.new_array(gateway.jvm.int, 1)
    ids[0] = schema.findField("id").fieldId()
    output = java.encryption().encrypt(java.io().newOutputFile(f"{java.location()}/data/{uuid.uuid4()}.parquet"))
    factory = iceberg.data.GenericAppenderFactory(java.schema(), java.specs()[0], ids, schema, None)
    writer = factory.newEqDeleteWriter(output, iceberg.FileFormat.PARQUET, None)
    writer.write(iceberg.SingleValueParser.fromJson(schema.asStruct(), json.dumps({ids[0]: int(key)})))
    writer.close()
    java.newRowDelta().addDeletes(writer.toDeleteFile()).commit()
    return []


def query(statement):
    if statement.startswith("EQUALITY DELETE "):
        return equality_delete(*statement.split()[2:])
    return [" ".join(map(str, row)) for row in spark.sql(statement).collect()]


# The JVM prints to the stdout that it inherits.
answers = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
SqlCatalog("lake", uri=f"sqlite:///{folder}/catalog.db").create_namespace("db")
SparkSession.builder.config(map=SETTINGS).getOrCreate()
spark = driver.start_spark()
threading.Thread(target=driver.serve, args=(3, 4, sys.argv[2]), daemon=True).start()
for line in sys.stdin:
    try:
        print(json.dumps({"rows": query(json.loads(line))}), file=answers, flush=True)
    except Exception:
        print(json.dumps({"error": traceback.format_exc()[:3000]}), file=answers, flush=True)
spark.stop()
