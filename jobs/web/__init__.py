"""`nightmill serve`: read-only pages, JSON routes and metrics."""
