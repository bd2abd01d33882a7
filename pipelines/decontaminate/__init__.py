"""Finding benchmarks in a corpus."""
