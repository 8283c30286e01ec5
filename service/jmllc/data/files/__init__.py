"""From a path or a frame to its bytes and text."""
