"""Chat models that mark or compare answers. What they say is stored, and is model-labelled."""
