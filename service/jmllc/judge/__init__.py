"""Judge one model, or compare two, on rows that they have not seen."""
