"""A corpus that is built again and again: which files a build takes, whether it is sound, and where it is published."""
