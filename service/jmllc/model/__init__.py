"""A fitted model: its feature schema and encoding, scoring and decisions."""
