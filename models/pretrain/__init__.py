"""Pretraining, in three stages."""
