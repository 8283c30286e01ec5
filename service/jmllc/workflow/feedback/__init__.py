"""--feedback: read the stored corrections, find the rows that they speak of, and apply them over a dataset."""
