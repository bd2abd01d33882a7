"""The `herder` command: it parses, calls and prints."""
