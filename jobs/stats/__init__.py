"""Read-only figures about jobs and workers, and the phrases and charts that show them."""
