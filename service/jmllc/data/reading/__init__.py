"""A whole source, read for a purpose: to train on, or for a trained model to tag, judge or choose from."""
