"""What a user does: train, evaluate, predict and promote."""
