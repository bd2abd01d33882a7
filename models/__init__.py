"""Training, sampling and evaluation, on torch, transformers and TRL."""
