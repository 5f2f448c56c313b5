"""The HTML of the report and the live pages."""
