"""Nightmill for programs."""
