"""HTML for `report` and `serve`, and the JSON routes and metrics."""
