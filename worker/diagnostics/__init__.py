"""What `doctor`, `bench` and `tune` do."""
