# Sets up the Spark and Iceberg that emr-7.13.0 ships, under $(TOOLS)/spark:
#   home   SPARK_HOME, the pyspark package
#   java   JAVA_HOME, a JDK 17
#   jars/  the jars of tools/spark-jars.txt

SPARK_DIR := $(TOOLS)/spark
SPARK_ENV := $(SPARK_DIR)/pins-$(call pins,spark-jars)

$(SPARK_ENV): | $(TEST_ENV)
	sh tools/spark-setup.sh $(SPARK_DIR) $(TEST_BIN)/python
	touch $@

.PHONY: spark-tools test-spark
spark-tools tools test: $(SPARK_ENV)

test-spark: build $(TEST_ENV) $(SPARK_ENV)
	ICETENDER_SPARK_SUITE=1 go test -p 1 -timeout 60m -run 'SparkSuite|OneSparkJob' ./internal/maintenance/compaction ./localstack/emr ./test/cluster
