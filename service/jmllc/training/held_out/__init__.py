"""Keep rows apart, and score them with fits that did not see them."""
