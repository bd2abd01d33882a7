"""Where Beam's jobs run."""
