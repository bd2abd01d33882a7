"""The rubrics that ship with herder."""
