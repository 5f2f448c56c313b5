"""Doing the work."""
