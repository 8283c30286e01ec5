"""Fit the blocks that turn rows into vectors."""
