"""Measurements. docs/benchmarks.md has the figures and the methods."""
