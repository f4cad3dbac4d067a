"""The Celery app, its pool and its thin tasks."""
