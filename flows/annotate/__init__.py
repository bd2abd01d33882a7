"""The page on which people label a round's pairs."""
