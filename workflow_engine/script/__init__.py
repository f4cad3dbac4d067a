"""Workflow scripts: reading them, checking them, and running each in a process of its own."""
