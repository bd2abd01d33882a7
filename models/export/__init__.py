"""A model made ready to hand on: merged, perhaps in FP8, and with its card."""
