"""From scores to decisions: fit the calibration, thresholds, promise, dependence and constraints."""
