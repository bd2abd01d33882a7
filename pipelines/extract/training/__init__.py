"""Training of the block classifier. Nothing here is imported when pages are extracted."""
