"""The `nightmill worker` process, which starts the children, sends them jobs and records state and energy."""
