"""Getting jobs to the children: the Celery app, its folder broker, and whose turn it is."""
