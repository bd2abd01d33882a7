"""Verifiers: rules that check an answer. Each module can `read` what a row asks for, and `score` a response to it."""
