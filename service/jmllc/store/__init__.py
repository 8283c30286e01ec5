"""Models on disk, in numbered versions."""
