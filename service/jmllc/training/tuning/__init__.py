"""Search for a recipe."""
