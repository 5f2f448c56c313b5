"""What several commands show, and what is too long to stand beside its command."""
