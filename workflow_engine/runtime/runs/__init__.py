"""Drives a run's script, by replaying its ledger."""
