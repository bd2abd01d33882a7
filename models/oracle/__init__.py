"""Llama 3 in NumPy, written to be read. It shares no arithmetic with the trainer, which is tested against it."""
