"""Prefect flows: the order of the stages, and their history.

Only `orchestration` and `server` import Prefect. The same flows also run directly, and dry, for `herder plan`.
"""
