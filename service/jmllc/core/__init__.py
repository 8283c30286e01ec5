"""Arrays in, arrays out: kernels, bases, the two losses and the measures."""
