"""Keeps a worker in its fleet: claims, heartbeats, routing and schedules."""
