"""From the lines of one file or several to labelled rows."""
