"""Learn from held-out scores how to decide: probabilities and thresholds."""
