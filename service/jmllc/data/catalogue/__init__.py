"""The files that describe labels, read into a `Catalogue`, and matched to a data set's labels."""
