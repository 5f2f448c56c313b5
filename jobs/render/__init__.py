"""Turning figures and rows into words, files and charts."""
