"""HTML for `report` and `serve`, and the read-only JSON routes and metrics."""
