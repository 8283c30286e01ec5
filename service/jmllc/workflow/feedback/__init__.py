"""Read the stored corrections, find the rows that they correct, and apply them over a dataset."""
