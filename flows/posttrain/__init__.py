"""The rounds of post-training."""
