// Package cluster holds only tests, which run the icetender binary on a standalone Spark cluster of separate processes.
package cluster
