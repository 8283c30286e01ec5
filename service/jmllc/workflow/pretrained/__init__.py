"""Get a pretrained sentence encoder, and remember what it made of each text."""
