"""Preferences from people: the pairs that they are shown, and the labels that they give."""
