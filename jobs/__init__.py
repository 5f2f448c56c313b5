"""What is to be done and what happened."""
