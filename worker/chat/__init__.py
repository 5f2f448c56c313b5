"""Answering a chat or a request of a batch: its prompt, its sampling and its stops."""
