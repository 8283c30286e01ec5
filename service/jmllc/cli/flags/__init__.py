"""The flags that commands share, in groups that each build one object."""
