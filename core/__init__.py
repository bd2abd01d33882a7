"""What all other parts share. Nothing here imports Beam, Prefect or torch."""
