"""Learn from held-out scores how to decide: probabilities, thresholds, the promise, and the labels' rules."""
