"""Scores of a model on benchmarks and on users' own tasks."""
