"""The card, and the checks behind its warnings."""
