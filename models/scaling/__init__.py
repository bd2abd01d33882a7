"""The arithmetic of small experiments: scaling laws, tests against noise, and their plots. None of it needs torch."""
