"""The one way in which routes read, score and write, so that no request can take the worker's time or memory.

Anything longer than a few milliseconds runs on a lane, a piece at a time, and whatever a request keeps while it waits
for its client counts against the worker's memory budget.
"""
