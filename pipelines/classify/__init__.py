"""Scoring documents with classifiers."""
