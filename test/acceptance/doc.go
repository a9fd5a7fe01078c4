// Package acceptance holds the tests that judge the whole product by other implementations: tables that
// PyIceberg, Spark, Flink, Hive and Impala wrote are maintained, and PyIceberg reads them back.
package acceptance
