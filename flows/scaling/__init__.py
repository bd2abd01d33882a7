"""Small experiments that decide what to train. Each ends in a table, a plot, and settings for a recipe."""
