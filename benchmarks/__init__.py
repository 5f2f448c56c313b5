"""Measurements. Each takes its data as an argument; docs/performance.md has the commands and results."""
