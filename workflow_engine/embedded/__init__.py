"""A real Redis and a real worker that start and stop by themselves."""
