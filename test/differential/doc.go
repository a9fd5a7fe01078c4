// Package differential holds only tests, which compare the icetender binary with Spark on seeded table histories.
//
// ICETENDER_SEEDS picks the seeds, as in "17,100-199". A seed that fails keeps its folder, with its table and
// a history.sql of everything that was done to it.
package differential
