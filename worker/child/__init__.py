"""What runs in each pinned child process."""
