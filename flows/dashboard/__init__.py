"""Prefect's server, and what herder shows there. `server` and `home` import no Prefect."""
