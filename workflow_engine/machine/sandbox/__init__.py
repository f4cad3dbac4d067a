"""The sandbox for commands: one policy, and an adapter for each way of enforcing it."""
