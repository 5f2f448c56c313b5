"""The process that `nightmill worker` is: it starts the children, feeds them jobs and keeps the books."""
