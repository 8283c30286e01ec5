"""Predictions handed back beside the rows that they are for."""
