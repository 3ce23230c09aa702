"""The graphs and models that the tests and the benchmarks share."""
