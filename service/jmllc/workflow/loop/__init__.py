"""`jmllc learn`: keep a store trained on a database's corrections, and its queue in order."""
