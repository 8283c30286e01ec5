"""A worker: its model, its queues, its metrics and its process."""
