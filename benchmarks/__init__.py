"""Benchmarks. README.md in this folder has the commands, the methods and the current figures."""
