"""Preset recipes."""
