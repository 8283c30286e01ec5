"""The loop in which people check rows and the model learns from them: what to check next, and when to train."""
