"""Messages about jobs, sent through Apprise."""
