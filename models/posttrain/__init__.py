"""The rounds of post-training: preferences, reward model, rejection sampling, SFT and DPO."""
