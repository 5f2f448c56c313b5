"""Measurements. Each takes its data as an argument; README.md has the commands, docs/measurements.md the results."""
