"""Random MLIR programs with branches, loops, scalars and sizes that depend on data."""
