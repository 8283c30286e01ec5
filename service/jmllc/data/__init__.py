"""From users' files to a dataset."""
