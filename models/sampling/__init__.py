"""The parts of the sampler: the cache, attention over it, the running batch, and the choice of tokens."""
