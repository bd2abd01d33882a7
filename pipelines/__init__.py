"""Beam jobs that take a crawl to documents and tokens."""
