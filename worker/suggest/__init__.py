"""Finds the groups in an archive whose labels nobody knows, and has the model name them."""
