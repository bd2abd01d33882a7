"""Labelling documents with a chat model, and training classifiers on labels."""
