"""Scoring documents with classifiers."""

import os

# These are read when the libraries are imported, and a worker imports no other part of herder that sets them.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("USE_HUB_KERNELS", "NO")
