"""Duplicate URLs, documents and lines."""
