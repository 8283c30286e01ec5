"""Which columns are features, of what type, and how their cells are read."""
