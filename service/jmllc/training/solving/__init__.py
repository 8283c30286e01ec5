"""Plan and carry out the decomposition in which JMLLC is solved."""
