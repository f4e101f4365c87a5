// Package system holds the tests and benchmarks that run the real binary, with
// real schedulers and other people's workflows.
package system
