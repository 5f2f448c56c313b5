"""Answering a chat or completing a text: its prompt, its sampling and its schema."""
