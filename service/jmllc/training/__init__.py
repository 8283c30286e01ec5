"""From a dataset to a model: estimators, tuning, calibration and evaluation."""
