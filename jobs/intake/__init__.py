"""From a folder to stored text."""
