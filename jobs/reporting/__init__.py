"""Read-only figures of jobs and workers."""
