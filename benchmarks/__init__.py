"""Benchmarks. docs/benchmarks.md has the commands, the methods and the current figures."""
