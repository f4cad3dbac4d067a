"""Makes attempts at calls."""
