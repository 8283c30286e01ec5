"""From a request's bytes to typed rows."""
