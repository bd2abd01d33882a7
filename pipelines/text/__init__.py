"""Text as arrays of words and lines."""
