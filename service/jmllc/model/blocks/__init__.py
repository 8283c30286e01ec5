"""The encoders of each kind of feature. They are plain data, applied with NumPy."""
