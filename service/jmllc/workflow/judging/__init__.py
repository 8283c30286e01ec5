"""Judge one model on labelled rows, or two against each other."""
