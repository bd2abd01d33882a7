"""Language, heuristics and quality."""
