"""Celery entry points to deploy, one for each role. They are not part of the wheel."""
