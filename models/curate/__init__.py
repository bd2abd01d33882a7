"""The paper's cleaning of SFT data."""
