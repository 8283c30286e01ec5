"""Where a table keeps its labels, and how they are read."""
